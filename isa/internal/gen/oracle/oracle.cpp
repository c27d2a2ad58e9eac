// Answers questions about LLVM's AMDGPU back end, one line of tab-separated words for each.
//
//   use CPU LANES  choose the processor and wave size for what follows; ",+FEATURE" may follow LANES
//   list           ID:HEX of every opcode that decodes here, HEX being its plainest encoding
//   describe ID    names, flags, implicit registers and operands of an opcode
//   named NAME     the ID of an opcode
//   decode HEX     ID, size, operand values and text, or nothing if HEX is no instruction
#include "llvm/ADT/StringExtras.h"
#include "llvm/MC/MCAsmInfo.h"
#include "llvm/MC/MCCodeEmitter.h"
#include "llvm/MC/MCContext.h"
#include "llvm/MC/MCDisassembler/MCDisassembler.h"
#include "llvm/MC/MCFixup.h"
#include "llvm/MC/MCInst.h"
#include "llvm/MC/MCInstPrinter.h"
#include "llvm/MC/MCInstrInfo.h"
#include "llvm/MC/MCRegisterInfo.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/MCTargetOptions.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/CrashRecoveryContext.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Support/raw_ostream.h"
#include <iostream>
#include <map>

// Tables of the back end that have no installed header.
namespace llvm::AMDGPU {
enum class OpName : uint8_t;
int getMCOpcode(uint16_t pseudo, unsigned encodingFamily);
OpName getOperandIdxName(uint16_t opcode, int16_t index);
} // namespace llvm::AMDGPU

using namespace llvm;

namespace {

constexpr unsigned encodingFamilies = 13;
constexpr int dpp8Marker = 0xe9;

class Oracle {
  const Triple triple{"amdgcn-amd-amdhsa"};
  const Target *target;
  std::unique_ptr<MCInstrInfo> opcodes;
  std::unique_ptr<MCRegisterInfo> registers;
  std::unique_ptr<MCAsmInfo> syntax;
  std::unique_ptr<MCSubtargetInfo> processor;
  std::unique_ptr<MCContext> context;
  std::unique_ptr<MCDisassembler> disassembler;
  std::unique_ptr<MCInstPrinter> printer;
  std::unique_ptr<MCCodeEmitter> emitter;
  std::vector<unsigned> pseudoOf;
  std::map<std::pair<int, StringRef>, MCRegister> firsts;

  int classOf(const MCOperandInfo &operand) const {
    if (operand.RegClass < 0) return -1;
    return opcodes->getOpRegClassID(operand, processor->getHwMode(MCSubtargetInfo::HwMode_RegInfo));
  }

  // The register of a class whose name starts with `prefix`, if there is one.
  MCRegister first(int id, StringRef prefix) {
    auto [it, fresh] = firsts.try_emplace({id, prefix});
    if (fresh)
      for (MCRegister r : registers->getRegClass(id))
        if (!it->second && StringRef(registers->getName(r)).starts_with(prefix)) it->second = r;
    return it->second;
  }

  MCInst plainest(unsigned id) {
    MCInst inst;
    inst.setOpcode(id);
    for (const MCOperandInfo &operand : opcodes->get(id).operands()) {
      MCRegister r;
      if (int c = classOf(operand); c >= 0)
        for (StringRef prefix : {"VGPR0", "AGPR0", "SGPR0", ""})
          if (!r) r = first(c, prefix);
      inst.addOperand(r ? MCOperand::createReg(r) : MCOperand::createImm(0));
    }
    if (opcodes->getName(id).contains("dpp8")) inst.getOperand(inst.size() - 1).setImm(dpp8Marker);
    return inst;
  }

  // LLVM trusts its input in places, so everything that sees made-up bytes may crash.
  bool read(StringRef bytes, MCInst &inst, uint64_t &size) {
    bool ok = false;
    CrashRecoveryContext().RunSafely([&] {
      ok = disassembler->getInstruction(inst, size, arrayRefFromStringRef(bytes), 0, nulls()) != MCDisassembler::Fail;
    });
    return ok;
  }

  bool listIfSame(const MCInst &inst, raw_ostream &out) {
    SmallString<32> bytes;
    SmallVector<MCFixup> fixups;
    MCInst back;
    uint64_t size;
    if (!CrashRecoveryContext().RunSafely([&] { emitter->encodeInstruction(inst, bytes, fixups, *processor); }) ||
        !read(bytes, back, size) || back.getOpcode() != inst.getOpcode())
      return false;
    out << inst.getOpcode() << ':' << toHex(bytes) << '\t';
    return true;
  }

public:
  Oracle() {
    std::string error;
    target = TargetRegistry::lookupTarget(triple, error);
    opcodes.reset(target->createMCInstrInfo());
    registers.reset(target->createMCRegInfo(triple));
    syntax.reset(target->createMCAsmInfo(*registers, triple, MCTargetOptions()));
    pseudoOf.resize(opcodes->getNumOpcodes());
    for (unsigned pseudo = 0; pseudo < pseudoOf.size(); pseudo++)
      for (unsigned family = 0; family < encodingFamilies; family++) {
        unsigned real = AMDGPU::getMCOpcode(pseudo, family);
        if (real >= pseudoOf.size() || real == pseudo) continue;
        unsigned &best = pseudoOf[real];
        if (!best || opcodes->getName(pseudo).size() < opcodes->getName(best).size()) best = pseudo;
      }
  }

  void use(StringRef cpu, StringRef lanes) {
    emitter.reset(), printer.reset(), disassembler.reset(), context.reset();
    processor.reset(target->createMCSubtargetInfo(triple, cpu, ("+wavefrontsize" + lanes).str()));
    context = std::make_unique<MCContext>(triple, syntax.get(), registers.get(), processor.get());
    disassembler.reset(target->createMCDisassembler(*processor, *context));
    printer.reset(target->createMCInstPrinter(triple, 0, *syntax, *opcodes, *registers));
    emitter.reset(target->createMCCodeEmitter(*opcodes, *context));
  }

  void list(raw_ostream &out) {
    for (unsigned id = 0; id < opcodes->getNumOpcodes(); id++) {
      if (opcodes->get(id).isPseudo() || !opcodes->get(id).getSize()) continue;
      MCInst inst = plainest(id);
      // With an offset of 0, some scalar memory opcodes read back as a simpler one. 3 survives a flipped bit.
      if (!listIfSame(inst, out) && opcodes->getName(id).contains("_IMM"))
        if (auto offset = find_if(drop_begin(inst), [](const MCOperand &o) { return o.isImm(); }); offset != inst.end())
          offset->setImm(3), listIfSame(inst, out);
    }
  }

  void named(StringRef name, raw_ostream &out) {
    for (unsigned id = 0; id < opcodes->getNumOpcodes(); id++)
      if (opcodes->getName(id) == name) out << id;
  }

  void describe(unsigned id, raw_ostream &out) {
    unsigned pseudoID = pseudoOf[id] ? pseudoOf[id] : id;
    const MCInstrDesc &real = opcodes->get(id), &pseudo = opcodes->get(pseudoID);
    out << opcodes->getName(id) << '\t' << opcodes->getName(pseudoID) << '\t' << (real.TSFlags | pseudo.TSFlags) << '\t'
        << pseudo.mayLoad() << '\t' << pseudo.mayStore() << '\t';
    for (auto implicit : {pseudo.implicit_uses(), pseudo.implicit_defs()}) {
      for (MCRegister r : implicit) out << registers->getName(r) << ' ';
      out << '\t';
    }
    for (auto [i, operand] : enumerate(real.operands())) {
      out << unsigned(AMDGPU::getOperandIdxName(id, i)) << ' ' << unsigned(operand.OperandType) << ' '
          << (i < real.getNumDefs()) << ' ' << real.getOperandConstraint(i, MCOI::TIED_TO);
      if (int c = classOf(operand); c >= 0) {
        out << ' ' << registers->getRegClassName(&registers->getRegClass(c));
        for (StringRef prefix : {"VGPR0", "AGPR0", "SGPR0", "M0", "EXEC"})
          if (first(c, prefix)) out << ' ' << prefix;
      }
      out << '\t';
    }
  }

  void decode(StringRef hex, raw_ostream &out) {
    MCInst inst;
    uint64_t size;
    std::string text;
    raw_string_ostream stream(text);
    if (!read(fromHex(hex), inst, size) ||
        !CrashRecoveryContext().RunSafely([&] { printer->printInst(&inst, 0, "", *processor, stream); }))
      return;
    out << inst.getOpcode() << '\t' << size << '\t';
    for (const MCOperand &operand : inst)
      out << (operand.isReg() ? operand.getReg().id() : operand.isImm() ? operand.getImm() : -1) << ' ';
    out << '\t' << StringRef(text).trim();
  }
};

} // namespace

int main() {
  LLVMInitializeAMDGPUTargetInfo();
  LLVMInitializeAMDGPUTargetMC();
  LLVMInitializeAMDGPUDisassembler();
  CrashRecoveryContext::Enable();
  std::ios::sync_with_stdio(false);
  Oracle oracle;
  for (std::string line; std::getline(std::cin, line);) {
    auto [command, argument] = StringRef(line).split(' ');
    if (command == "use") oracle.use(argument.split(' ').first, argument.split(' ').second);
    if (command == "list") oracle.list(outs());
    if (command == "named") oracle.named(argument, outs());
    if (command == "describe") oracle.describe(std::stoul(argument.str()), outs());
    if (command == "decode") oracle.decode(argument, outs());
    outs() << '\n';
    if (!std::cin.rdbuf()->in_avail()) outs().flush();
  }
}
