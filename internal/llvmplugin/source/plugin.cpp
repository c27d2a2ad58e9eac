// An LLVM pass that calls a function before each memory access in code for AMD GPUs, and lists the accesses.
#include "trace.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Analysis/TargetTransformInfo.h>
#include <llvm/IR/AttributeMask.h>
#include <llvm/IR/DebugInfoMetadata.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IRReader/IRReader.h>
#include <llvm/Linker/Linker.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Plugins/PassPlugin.h>
#include <llvm/Support/AMDGPUAddrSpace.h>
#include <llvm/Support/JSON.h>
#include <llvm/Support/Path.h>
#include <llvm/Support/SourceMgr.h>
#include <llvm/Support/xxhash.h>
#include <llvm/Transforms/Utils/LowerMemIntrinsics.h>
#include <llvm/Transforms/Utils/ModuleUtils.h>

using namespace llvm;

// The bitcode of trace.hip, which the build links in.
extern "C" const char TraceBitcode[], TraceBitcodeEnd[];

namespace {

constexpr const char *FileVariable = "AMDCGN_INSTRUMENTATION_FUNCTIONS_FILE";
constexpr const char *OurHook = "wavegraft_trace", *UsersHook = "_Z8memTracePvj";
constexpr const char *TablePrefix = "wavegraft_sites_1_"; // with the table's version
constexpr uint64_t MaxLaneBytes = 128;

struct Access {
  Instruction *At;
  Value *Pointer; // or a buffer's descriptor
  StringRef Kind;
  uint64_t Bytes, Skip = 0;
  Value *BufferOffset = nullptr, *ScalarOffset = nullptr;

  unsigned addressSpace() const { return Pointer->getType()->getPointerAddressSpace(); }
  StringRef space() const {
    switch (addressSpace()) {
    case AMDGPUAS::FLAT_ADDRESS: return "flat";
    case AMDGPUAS::LOCAL_ADDRESS: return "shared";
    case AMDGPUAS::PRIVATE_ADDRESS: return "scratch";
    case AMDGPUAS::CONSTANT_ADDRESS: return "constant";
    default: return "global";
    }
  }
};

std::optional<Access> accessOf(Instruction &I) {
  auto size = [&](Value *V) { return I.getDataLayout().getTypeStoreSize(V->getType()).getFixedValue(); };
  if (auto *L = dyn_cast<LoadInst>(&I)) return Access{L, L->getPointerOperand(), "load", size(L)};
  if (auto *S = dyn_cast<StoreInst>(&I)) return Access{S, S->getPointerOperand(), "store", size(S->getValueOperand())};
  if (auto *A = dyn_cast<AtomicRMWInst>(&I)) return Access{A, A->getPointerOperand(), "atomic", size(A)};
  if (auto *X = dyn_cast<AtomicCmpXchgInst>(&I)) return Access{X, X->getPointerOperand(), "atomic", size(X->getNewValOperand())};
  auto *Call = dyn_cast<IntrinsicInst>(&I);
  StringRef Name = Call ? Call->getCalledFunction()->getName() : "";
  if (!Name.consume_front("llvm.amdgcn.raw.ptr.buffer.") || Name.contains("lds") || Name.contains("format")) return {};
  // Their arguments end with the descriptor, the lane's offset, the wave's, and the cache policy.
  Use *End = Call->arg_end();
  StringRef Kind = Name.split('.').first;
  return Access{Call, End[-4], Kind, size(Kind == "load" ? Call : Call->getArgOperand(0)), 0, End[-3], End[-2]};
}

bool isTraceable(const Access &A) {
  return is_contained({AMDGPUAS::FLAT_ADDRESS, AMDGPUAS::GLOBAL_ADDRESS, AMDGPUAS::LOCAL_ADDRESS, AMDGPUAS::CONSTANT_ADDRESS,
                       AMDGPUAS::PRIVATE_ADDRESS, AMDGPUAS::BUFFER_FAT_POINTER, AMDGPUAS::BUFFER_RESOURCE}, A.addressSpace());
}

bool movesData(Instruction &I) {
  auto *Call = dyn_cast<IntrinsicInst>(&I);
  return Call && !Call->isAssumeLikeIntrinsic() && isModOrRefSet(Call->getMemoryEffects().getModRef(IRMemLocation::ArgMem)) &&
         any_of(Call->args(), [](Value *V) { return V->getType()->isPtrOrPtrVectorTy(); });
}

// Copies and fills become the loads and stores that the back end would make of them.
void expandCopies(Function &F, const TargetTransformInfo &Costs) {
  SmallVector<MemIntrinsic *> Copies;
  for (Instruction &I : instructions(F))
    if (auto *M = dyn_cast<MemIntrinsic>(&I)) Copies.push_back(M);
  for (MemIntrinsic *M : Copies) {
    if (auto *Copy = dyn_cast<MemCpyInst>(M))
      expandMemCpyAsLoop(Copy, Costs);
    else if (auto *Set = dyn_cast<MemSetInst>(M))
      expandMemSetAsLoop(Set);
    else if (auto *Move = dyn_cast<MemMoveInst>(M); !Move || !expandMemMoveAsLoop(Move, Costs))
      continue;
    M->eraseFromParent();
  }
}

void findAccesses(Function &F, std::vector<Access> &Found) {
  for (Instruction &I : instructions(F)) {
    std::optional<Access> A = accessOf(I);
    if (A ? !isTraceable(*A) : movesData(I))
      errs() << "wavegraft: not traced in " << F.getName() << ":" << I << "\n";
    else if (A)
      for (uint64_t Bytes = A->Bytes; A->Skip < Bytes; A->Skip += MaxLaneBytes) {
        A->Bytes = std::min(Bytes - A->Skip, MaxLaneBytes);
        Found.push_back(*A);
      }
  }
}

struct Line {
  SmallString<64> File;
  unsigned Number = 0, Column = 0;
};

// The user's line that led to an instruction, rather than one in HIP's or clang's headers.
Line lineOf(Instruction &I) {
  Line Result;
  for (const DILocation *At = I.getDebugLoc(); At; At = At->getInlinedAt()) {
    Result = {At->getFilename(), At->getLine(), At->getColumn()};
    sys::path::make_absolute(At->getDirectory(), Result.File);
    if (!Result.File.str().contains("/include/hip/") && !Result.File.str().contains("/lib/clang/")) break;
  }
  return Result.Number ? Result : Line{};
}

// Prints an access as `wavegraft report --format locations` does, and adds a line of JSON to the table.
void list(const Access &A, size_t Id, raw_ostream &Table) {
  Function *F = A.At->getFunction();
  Line L = lineOf(*A.At);
  errs() << Id << "     " << F->getName() << "     " << (L.Number ? L.File.str() : "unknown") << ":" << (L.Number ? L.Number : Id) << ":"
         << L.Column << "     " << A.space().upper() << "     " << A.Kind.upper() << "\n";
  auto text = [](StringRef S) { return json::isUTF8(S) ? S.str() : json::fixUTF8(S); };
  Table << json::Value(json::Object{{"function", text(F->getName())}, {"file", text(L.File)}, {"line", L.Number}, {"column", L.Column},
                                    {"space", A.space()}, {"kind", A.Kind}, {"lane_bytes", A.Bytes}, {"mnemonic", A.At->getOpcodeName()}})
        << "\n";
}

struct Address {
  Value *Bits, *Dropped;
};

Address addressOf(IRBuilder<> &B, const Access &A) {
  Type *Wide = B.getInt64Ty();
  if (A.addressSpace() != AMDGPUAS::BUFFER_FAT_POINTER && !A.BufferOffset)
    return {B.CreateAdd(B.CreatePtrToInt(A.Pointer, Wide), B.getInt64(A.Skip)), B.getFalse()};
  // A descriptor has the base in its low 48 bits and the size in its third dword. A fat pointer has one above its offset.
  Value *Descriptor = B.CreatePtrToInt(A.Pointer, B.getIntNTy(A.BufferOffset ? 128 : 160));
  Value *Offset = A.BufferOffset ? A.BufferOffset : B.CreateTrunc(Descriptor, B.getInt32Ty());
  if (!A.BufferOffset) Descriptor = B.CreateLShr(Descriptor, 32);
  Offset = B.CreateAdd(Offset, B.getInt32(A.Skip));
  Value *Base = B.CreateAnd(B.CreateTrunc(Descriptor, Wide), (1ull << 48) - 1);
  if (A.ScalarOffset) Base = B.CreateAdd(Base, B.CreateZExt(A.ScalarOffset, Wide));
  return {B.CreateAdd(Base, B.CreateZExt(Offset, Wide)), B.CreateICmpUGE(Offset, B.CreateTrunc(B.CreateLShr(Descriptor, 64), B.getInt32Ty()))};
}

void callOurs(Function *Hook, const Access &A, Constant *Row) {
  IRBuilder<> B(A.At);
  Address At = addressOf(B, A);
  unsigned Flags = A.space() == "constant" ? TraceConstant : A.space() == "shared" || A.space() == "scratch" ? TraceOffset : 0u;
  B.CreateCall(Hook, {At.Bits, B.CreatePtrToInt(Row, B.getInt32Ty()), B.CreateSelect(At.Dropped, B.getInt32(TraceDropped), B.getInt32(Flags))});
}

void callUsers(Function *Hook, const Access &A, size_t Id) {
  IRBuilder<> B(A.At);
  Value *Pointer;
  if (A.space() == "shared" || A.space() == "scratch") {
    Pointer = B.CreatePtrAdd(B.CreateAddrSpaceCast(A.Pointer, B.getPtrTy()), B.getInt64(A.Skip));
  } else {
    Address At = addressOf(B, A);
    Pointer = B.CreateIntToPtr(B.CreateSelect(At.Dropped, B.getInt64(0), At.Bits), B.getPtrTy());
  }
  B.CreateCall(Hook, {Pointer, B.getInt32(Id)});
}

// Links the function to call into M, for the GPU that a function of M is for. It returns null after an error.
Function *linkHook(Module &M, const Function &Model) {
  const char *File = getenv(FileVariable);
  bool Ours = !File || !*File;
  auto fail = [&](const Twine &Why) {
    M.getContext().emitError("wavegraft: " + (Ours ? "the trace function" : Twine(FileVariable) + "=" + File) + ": " + Why);
    return nullptr;
  };
  SMDiagnostic Problem;
  M.getContext().setDiscardValueNames(false); // or the file could not be IR as text
  std::unique_ptr<Module> Library = Ours ? parseIR({StringRef(TraceBitcode, TraceBitcodeEnd - TraceBitcode), OurHook}, Problem, M.getContext())
                                         : parseIRFile(File, Problem, M.getContext());
  if (!Library) return fail(Problem.getMessage());
  StringRef Name = Library->getFunction(OurHook) ? OurHook : UsersHook;
  Function *Hook = Library->getFunction(Name);
  if (!Library->getTargetTriple().isAMDGCN() || !Hook || Hook->isDeclaration())
    return fail("it defines no __device__ void memTrace(void *address, uint32_t id)");
  if (Ours) {
    Library->getModuleFlagsMetadata()->eraseFromParent();
    for (StringRef Key : {"target-cpu", "target-features"})
      if (Hook->removeFnAttr(Key); Model.hasFnAttribute(Key)) Hook->addFnAttr(Model.getFnAttribute(Key));
  } else if (StringRef Theirs = Hook->getFnAttribute("target-cpu").getValueAsString(), GPU = Model.getFnAttribute("target-cpu").getValueAsString();
             !Theirs.empty() && !GPU.empty() && Theirs != GPU) {
    return fail("it is for " + Theirs + ", and this code for " + GPU);
  }
  Library->setDataLayout(M.getDataLayout());
  Hook->setLinkage(GlobalValue::ExternalLinkage);
  M.getOrInsertFunction(Name, Hook->getFunctionType());
  if (Linker::linkModules(M, std::move(Library), Linker::LinkOnlyNeeded)) return fail("it cannot be linked");
  Hook = M.getFunction(Name);
  Hook->setLinkage(GlobalValue::InternalLinkage);
  return Hook;
}

// What the optimiser has found out about a function, and about calls of it, no longer holds once it calls the hook.
void forgetFindings(Function &F, const Function &Hook) {
  AttributeMask Stale;
  for (auto Kind : {Attribute::Memory, Attribute::NoSync, Attribute::NoFree, Attribute::WillReturn, Attribute::Speculatable}) Stale.addAttribute(Kind);
  for (Attribute A : F.getAttributes().getFnAttrs())
    if (A.isStringAttribute() && A.getKindAsString().starts_with("amdgpu-no-") && !Hook.hasFnAttribute(A.getKindAsString()))
      Stale.addAttribute(A.getKindAsString());
  F.removeFnAttrs(Stale);
  F.setConvergent();
  for (User *U : F.users())
    if (auto *Call = dyn_cast<CallBase>(U)) Call->removeFnAttrs(Stale);
}

struct TraceAccesses : PassInfoMixin<TraceAccesses> {
  static bool isRequired() { return true; }

  PreservedAnalyses run(Module &M, ModuleAnalysisManager &Analyses) {
    if (!M.getTargetTriple().isAMDGCN() || M.getFunction(OurHook) || M.getFunction(UsersHook)) return PreservedAnalyses::all();
    auto &PerFunction = Analyses.getResult<FunctionAnalysisManagerModuleProxy>(M).getManager();
    std::vector<Function *> Functions;
    std::vector<Access> Accesses;
    for (Function &F : M)
      if (!F.isDeclaration()) {
        expandCopies(F, PerFunction.getResult<TargetIRAnalysis>(F));
        findAccesses(F, Accesses);
        Functions.push_back(&F);
      }
    Function *Hook = Accesses.empty() ? nullptr : linkHook(M, *Functions[0]);
    if (!Hook) return PreservedAnalyses::none();
    for (Function *F : Functions) forgetFindings(*F, *Hook);

    std::string Text;
    raw_string_ostream Rows(Text);
    std::vector<uint64_t> Starts;
    for (auto [Id, A] : enumerate(Accesses)) Starts.push_back(Text.size()), list(A, Id, Rows);
    if (Hook->getName() == UsersHook) {
      for (auto [Id, A] : enumerate(Accesses)) callUsers(Hook, A, Id);
      return PreservedAnalyses::none();
    }
    // A record names its access by the address of its row, so that modules can be linked together.
    Constant *Data = ConstantDataArray::getString(M.getContext(), Text, false);
    auto *Table = new GlobalVariable(M, Data->getType(), true, GlobalValue::WeakODRLinkage, Data, TablePrefix + utohexstr(xxh3_64bits(Text)),
                                     nullptr, GlobalValue::NotThreadLocal, AMDGPUAS::CONSTANT_ADDRESS);
    Table->setVisibility(GlobalValue::ProtectedVisibility);
    appendToUsed(M, {Table});
    IRBuilder<> Folder(M.getContext());
    for (auto [Id, A] : enumerate(Accesses)) callOurs(Hook, A, cast<Constant>(Folder.CreatePtrAdd(Table, Folder.getInt64(Starts[Id]))));
    return PreservedAnalyses::none();
  }
};

} // namespace

extern "C" PassPluginLibraryInfo llvmGetPassPluginInfo() {
  return {LLVM_PLUGIN_API_VERSION, "wavegraft", "1", [](PassBuilder &Builder) {
            Builder.registerOptimizerLastEPCallback(
                [](ModulePassManager &Passes, OptimizationLevel, ThinOrFullLTOPhase) { Passes.addPass(TraceAccesses()); });
            Builder.registerPipelineParsingCallback([](StringRef Name, ModulePassManager &Passes, ArrayRef<PassBuilder::PipelineElement>) {
              if (Name == "memtrace") Passes.addPass(TraceAccesses());
              return Name == "memtrace";
            });
          }};
}
