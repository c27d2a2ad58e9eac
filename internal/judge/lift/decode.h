// Decoding, to the opcodes that LLVM's passes know.
#pragma once
#include "object.h"

namespace {

struct Inst {
  MCInst mc;
  unsigned size = 0;   // 0: does not decode
  unsigned opcode = 0; // the one the passes know, which is not the one that is encoded
  StringRef name;      // of that opcode
};

const Target *target;
const Triple triple("amdgcn-amd-amdhsa");
std::vector<unsigned> pseudoOf;
StringMap<unsigned> opcodeNamed;
std::vector<bool> isWait; // by opcode
MCRegister nullRegister;
const MCInstrInfo *mii;
const MCRegisterInfo *mri;

void invertOpcodeTable() {
  pseudoOf.assign(mii->getNumOpcodes(), 0);
  for (unsigned op = 0; op < pseudoOf.size(); op++) {
    StringRef name = mii->getName(op);
    opcodeNamed[name] = op;
    isWait.push_back(name.starts_with("S_WAIT"));
    for (unsigned family = 0; family < 13; family++) {
      unsigned real = AMDGPU::getMCOpcode(op, family);
      if (real >= pseudoOf.size() || real == op) continue;
      // Of several candidates take the plainest, but prefer LDS forms that do not read M0.
      unsigned &best = pseudoOf[real];
      if (!best || name.ends_with("_gfx9") || (name.size() < mii->getName(best).size() && !mii->getName(best).ends_with("_gfx9")))
        best = op;
    }
  }
}

// The back end set up for one wave size.
struct Machine {
  bool wave32;
  std::unique_ptr<TargetMachine> tm;
  std::unique_ptr<MCContext> context;
  std::unique_ptr<MCDisassembler> disassembler;
  std::unique_ptr<MCInstPrinter> printer;
  // Decoding is slow and code repeats itself, so an instruction of up to 8 bytes is known by those.
  DenseMap<uint64_t, const Inst *> byBytes;
  std::unordered_map<uint64_t, const Inst *> byAddress;
  std::deque<Inst> decoded;

  explicit Machine(bool wave32) : wave32(wave32) {
    tm.reset(target->createTargetMachine(triple, cpu, features + (wave32 ? "+wavefrontsize32" : "+wavefrontsize64"), {}, Reloc::PIC_));
    mii = tm->getMCInstrInfo(), mri = tm->getMCRegisterInfo();
    if (pseudoOf.empty()) invertOpcodeTable();
    for (unsigned reg = 1; !nullRegister; reg++)
      if (StringRef(mri->getName(reg)) == "SGPR_NULL") nullRegister = reg;
    context = std::make_unique<MCContext>(triple, tm->getMCAsmInfo(), mri, tm->getMCSubtargetInfo());
    disassembler.reset(target->createMCDisassembler(*tm->getMCSubtargetInfo(), *context));
    printer.reset(target->createMCInstPrinter(triple, 0, *tm->getMCAsmInfo(), *mii, *mri));
  }
  const Inst &at(uint64_t address) {
    auto bytes = codeAt(address);
    bool whole = address % 4 == 0 && bytes.size() >= 8 && read32le(bytes.data() + 4) != ~0u; // DenseMap keeps two such keys for itself
    if (auto it = whole ? byBytes.find(read64le(bytes.data())) : byBytes.end(); it != byBytes.end()) return *it->second;
    if (auto it = byAddress.find(address); it != byAddress.end()) return *it->second;
    const Inst &i = decode(bytes, address);
    (whole && i.size && i.size <= 8 ? byBytes[read64le(bytes.data())] : byAddress[address]) = &i;
    return i;
  }
  const Inst &decode(ArrayRef<uint8_t> bytes, uint64_t address) {
    Inst &i = decoded.emplace_back();
    uint64_t size;
    if (address % 4 || bytes.size() < 4 || disassembler->getInstruction(i.mc, size, bytes, address, nulls()) == MCDisassembler::Fail)
      return i;
    for (auto &o : i.mc) {
      int64_t value;
      if (!o.isValid() || (o.isExpr() && !o.getExpr()->evaluateAsAbsolute(value))) return i;
    }
    i.size = size;
    i.opcode = pseudoOf[i.mc.getOpcode()] ? pseudoOf[i.mc.getOpcode()] : i.mc.getOpcode();
    i.name = mii->getName(i.opcode);
    return i;
  }
  string text(uint64_t address) {
    const Inst &i = at(address);
    if (!i.size) return codeAt(address).size() < 4 ? "(no code)" : formatv(".long {0:x8}", read32le(codeAt(address).data())).str();
    string s;
    raw_string_ostream out(s);
    printer->printInst(&i.mc, address, "", *tm->getMCSubtargetInfo(), out);
    return StringRef(s).trim().str();
  }
};
Machine &machine(bool wave32) {
  static Machine *made[2];
  return *(made[wave32] ? made[wave32] : made[wave32] = new Machine(wave32));
}

int64_t number(const MCOperand &o) {
  int64_t value = o.isImm() ? o.getImm() : 0;
  if (o.isExpr()) o.getExpr()->evaluateAsAbsolute(value);
  return value;
}
bool isPadding(uint64_t address) {
  auto bytes = codeAt(address);
  if (bytes.size() < 4) return all_of(bytes, [](uint8_t b) { return !b; });
  uint32_t word = read32le(bytes.data());
  return word == 0 || word == 0xbf800000 || word == 0xbf9f0000; // zero, s_nop 0, s_code_end
}
// Compiled functions open by waiting for all of their caller's loads.
bool opensWithFullWait(Machine &m, uint64_t address) {
  const Inst &i = m.at(address);
  return (i.name == "S_WAITCNT" || i.name == "S_WAIT_LOADCNT_DSCNT") && number(i.mc.getOperand(0)) == 0;
}

} // namespace
