// What the judge takes from LLVM, and how it gives up.
#pragma once
#include "llvm/ADT/SparseBitVector.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/CodeGen/MachineInstrBuilder.h"
#include "llvm/CodeGen/MachineModuleInfo.h"
#include "llvm/CodeGen/MachineRegisterInfo.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetPassConfig.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/InitializePasses.h"
#include "llvm/MC/MCContext.h"
#include "llvm/MC/MCDisassembler/MCDisassembler.h"
#include "llvm/MC/MCExpr.h"
#include "llvm/MC/MCInstPrinter.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Object/ELFObjectFile.h"
#include "llvm/PassInfo.h"
#include "llvm/Support/CrashRecoveryContext.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Regex.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/TargetParser/TargetParser.h"
#include <deque>
#include <map>
#include <set>
#include <unordered_map>

// Generated tables of the back end that have no installed header. The build links them in.
namespace llvm::AMDGPU {
enum class OpName : uint8_t;
int getMCOpcode(uint16_t pseudo, unsigned encodingFamily);
MCRegister mc2PseudoReg(MCRegister);
OpName getOperandIdxName(uint16_t opcode, int16_t index);
int16_t getNamedOperandIdx(uint16_t opcode, OpName);
} // namespace llvm::AMDGPU

using namespace llvm;
using std::string;
using support::endian::read16le;
using support::endian::read32le;
using support::endian::read64le;

namespace {

[[noreturn]] void die(const Twine &why) {
  errs() << "judge: " << why << "\n";
  exit(2);
}
template <class T> T must(Expected<T> value) {
  if (!value) die(toString(value.takeError()));
  return std::move(*value);
}

} // namespace
