// Lifting a graph to machine IR, and what LLVM's passes add to it.
#pragma once
#include "counters.h"
#include "graph.h"

namespace {

// One graph as a machine function. Each pass gets a fresh one, so none hides another's findings.
struct Lifted {
  Graph &graph;
  LLVMContext context;
  Module module{"lifted", context};
  legacy::PassManager passes;
  MachineFunction *mf;
  std::vector<Place> origin{{}};                 // by instruction number; new instructions have 0
  std::vector<const Node *> nodeOf{nullptr};     // likewise
  DenseMap<MachineBasicBlock *, Place> lastOf;

  Lifted(Graph &g, bool kernel) : graph(g) {
    TargetMachine &tm = *g.m.tm;
    module.setTargetTriple(triple);
    module.setDataLayout(tm.createDataLayout());
    auto *f = Function::Create(FunctionType::get(Type::getVoidTy(context), false), Function::ExternalLinkage, "f", module);
    f->setCallingConv(kernel ? CallingConv::AMDGPU_KERNEL : CallingConv::C);
    new UnreachableInst(context, BasicBlock::Create(context, "", f));
    auto *info = new MachineModuleInfoWrapperPass(&tm);
    passes.add(info);
    mf = &info->getMMI().getOrCreateMachineFunction(*f);
    mf->getProperties().setNoVRegs().setNoPHIs().resetIsSSA().resetTracksLiveness();

    std::set<Place> leaders(g.roots.begin(), g.roots.end());
    for (auto &[place, node] : g.nodes)
      if (node.flow != Plain && node.flow != Call) leaders.insert(node.next.begin(), node.next.end());
    const Node *previous = nullptr;
    for (auto &[place, node] : g.nodes) {
      if (previous && (previous->next.size() != 1 || previous->next[0] != place))
        leaders.insert(place), leaders.insert(previous->next.begin(), previous->next.end());
      previous = &node;
    }
    if (previous) leaders.insert(previous->next.begin(), previous->next.end());
    auto newBlock = [&] {
      mf->push_back(mf->CreateMachineBasicBlock());
      return &mf->back();
    };
    MachineBasicBlock *entry = newBlock(), *block = nullptr;
    std::map<Place, MachineBasicBlock *> blocks;
    for (Place p : leaders) blocks[p] = newBlock();
    // The wait pass drains loads ahead of a loop as a speed-up when a block has the loop as its
    // only successor. A second successor leaves just the waits that are needed.
    MachineBasicBlock *sink = newBlock();
    entry->addSuccessor(sink);
    for (Place p : g.roots) entry->addSuccessor(blocks[p]);
    auto leader = blocks.begin();
    for (auto &[place, node] : g.nodes) {
      if (leader != blocks.end() && leader->first == place) block = leader++->second;
      MachineInstr *mi = lift(node, node.flow == Branch && !node.next.empty() ? blocks[node.next[0]] : sink);
      block->push_back(mi);
      mi->setDebugInstrNum(origin.size());
      origin.push_back(lastOf[block] = place), nodeOf.push_back(&node);
    }
    for (auto &[first, b] : blocks) {
      for (Place p : g.nodes[lastOf[b]].next)
        if (!b->isSuccessor(blocks[p])) b->addSuccessor(blocks[p]);
      if (b->succ_size() == 1) b->addSuccessor(sink);
    }
    mf->getSubtarget().mirFileLoaded(*mf); // narrows implicit VCC operands in wave32
    mf->getRegInfo().freezeReservedRegs();
  }

  MachineInstr *lift(const Node &node, MachineBasicBlock *branchTarget) {
    const Inst &i = *node.inst;
    auto *tii = mf->getSubtarget().getInstrInfo();
    auto start = [&](unsigned opcode) { return BuildMI(*mf, DebugLoc(), tii->get(opcode)); };
    auto add = [&](MachineInstrBuilder b, const MCOperand &o, unsigned state = 0) {
      return o.isReg() ? b.addReg(AMDGPU::mc2PseudoReg(o.getReg()), state) : b.addImm(number(o));
    };
    auto operand = [&](unsigned n) { return i.mc.getOperand(n); };
    switch (node.flow) {
    case Branch: return start(i.opcode).addMBB(branchTarget);
    case Return: return add(start(opcodeNamed["S_SETPC_B64_return"]), operand(0));
    case Call:
      if (i.name == "S_SETPC_B64") return add(start(opcodeNamed["SI_TCRETURN"]), operand(0)).addImm(0).addImm(0);
      return add(add(start(opcodeNamed["SI_CALL"]), operand(0), RegState::Define), operand(1)).addImm(0);
    case StubCall: { // to the passes, an ordinary instruction that writes the return address
      auto b = add(start(opcodeNamed[operand(1).isReg() ? "S_MOV_B64" : "S_GETPC_B64"]), operand(0), RegState::Define);
      return operand(1).isReg() ? add(b, operand(1)) : b;
    }
    default: break;
    }
    // The encoded and the lifted opcode may order their operands differently: go by name.
    static const auto unnamed = AMDGPU::getOperandIdxName(TargetOpcode::PHI, 0);
    const MCInstrDesc &desc = tii->get(i.opcode);
    auto source = [&](unsigned n) -> int {
      auto name = AMDGPU::getOperandIdxName(i.opcode, n);
      int from = name == unnamed ? -1 : AMDGPU::getNamedOperandIdx(i.mc.getOpcode(), name);
      if (from < 0 && desc.getNumOperands() == mii->get(i.mc.getOpcode()).getNumOperands()) from = n;
      return from < int(i.mc.getNumOperands()) ? from : -1;
    };
    auto b = start(i.opcode);
    for (unsigned n = 0; n < desc.getNumOperands(); n++) {
      int tied = desc.getOperandConstraint(n, MCOI::TIED_TO), from = tied >= 0 ? source(tied) : source(n);
      if (tied >= 0 && i.name.starts_with("V_WMMA")) from = source(n); // its accumulator need not be its result
      add(b, from < 0 ? MCOperand::createImm(0) : operand(from), n < desc.getNumDefs() ? RegState::Define : 0);
      // `null` decodes as one register but has a 64-bit twin.
      MachineOperand &o = b->getOperand(n);
      if (o.isReg() && o.getReg() == nullRegister)
        if (auto *wanted = tii->getRegClass(desc, n); wanted && !wanted->contains(o.getReg()))
          o.setReg(*mri->superregs(o.getReg()).begin());
    }
    return b;
  }

  // What stands in front of each original instruction that is not a wait, or of a block's end.
  struct Gap { Counters counters; std::vector<const MachineInstr *> added; };
  std::map<std::pair<Place, bool>, Gap> gaps() {
    std::map<std::pair<Place, bool>, Gap> all;
    Gap gap;
    auto visit = [&](MachineBasicBlock &b) {
      for (auto &mi : b.instrs()) {
        unsigned operands = isWait[mi.getOpcode()] ? mi.getNumExplicitOperands() : 0, id = mi.peekDebugInstrNum();
        if (operands && mi.getOperand(operands - 1).isImm() &&
            addWait(gap.counters, mii->getName(mi.getOpcode()), mi.getOperand(operands - 1).getImm()))
          continue;
        if (!id) gap.added.push_back(&mi);
        else if (!gap.counters.empty() || !gap.added.empty()) all[{origin[id], false}] = std::exchange(gap, {});
      }
    };
    for (auto &b : *mf) {
      if (!lastOf.count(&b)) continue;
      // What a pass adds to the empty first block belongs in front of the routine's entry.
      if (&b == *std::next(mf->front().succ_begin())) visit(mf->front());
      visit(b);
      if (!gap.counters.empty() || !gap.added.empty()) all[{lastOf[&b], true}] = std::exchange(gap, {});
    }
    return all;
  }

  // Whether some path to this branch last wrote only half of VCC.
  bool afterHalfVccWrite(const MachineInstr &use) {
    MCRegister vcc = use.getOperand(0).getReg();
    auto *tri = mf->getSubtarget().getRegisterInfo();
    std::set<const MachineBasicBlock *> seen;
    std::vector<std::pair<const MachineBasicBlock *, MachineBasicBlock::const_reverse_iterator>> work{
        {use.getParent(), MachineBasicBlock::const_reverse_iterator(use)}};
    while (!work.empty()) {
      auto [b, it] = work.back();
      work.pop_back();
      while (it != b->rend() && !(it->peekDebugInstrNum() && it->modifiesRegister(vcc, tri))) ++it;
      if (it != b->rend()) {
        if (!it->definesRegister(vcc, nullptr)) return true;
      } else
        for (auto *p : b->predecessors())
          if (seen.insert(p).second) work.push_back({p, std::as_const(*p).rbegin()});
    }
    return false;
  }

  // LLVM also counts scalar atomics as stores that need the cache written back.
  bool hasScalarStore() {
    return any_of(graph.nodes, [](auto &n) { return n.second.inst->name.starts_with("S_") && n.second.inst->name.contains("STORE_DWORD"); });
  }

  void run(StringRef pass, Kind kind, Findings &out) {
    auto before = gaps();
    passes.add(PassRegistry::getPassRegistry()->getPassInfo(pass)->createPass());
    passes.run(module);
    for (auto &[where, gap] : gaps()) {
      auto report = [&, where = where](Kind k, string need) {
        out.push_back({k, where.first.second, "needs " + need + (where.second ? " after it" : " before it")});
      };
      string waits;
      Counters &had = before[where].counters;
      for (auto [counter, n] : gap.counters)
        if (!had.count(counter) || n < had[counter]) waits += formatv(" {0}({1})", counter, n);
      if (!waits.empty()) report(kind, "a wait for" + waits);
      unsigned states = 0;
      for (auto *mi : gap.added) {
        StringRef name = mii->getName(mi->getOpcode());
        if (kind == Wait) { // whatever else this pass adds only frees registers early
          if (name.starts_with("S_MOV_B") && afterHalfVccWrite(*mi)) report(Hazard, "a write of the whole of vcc");
          if (name == "S_DCACHE_WB") report(hasScalarStore() ? Hazard : Wait, "s_dcache_wb");
        } else if (name == "S_NOP") states += mi->getOperand(0).getImm() + 1;
        else report(kind, "an inserted " + name.lower());
      }
      if (states) report(kind, formatv("{0} more wait state{1}", states, states > 1 ? "s" : ""));
    }
  }

  // Operand rules: the constant bus, literals, register alignment and the like.
  void verify(Findings &out) {
    for (auto &b : *mf)
      for (auto &mi : b) {
        Place place = origin[mi.peekDebugInstrNum()];
        const Node &node = *nodeOf[mi.peekDebugInstrNum()];
        StringRef why;
        // Indexed moves are checked against implicit operands that only the compiler knows.
        if (node.flow != Plain || node.inst->opcode == node.inst->mc.getOpcode() || node.inst->name.contains("MOVREL") ||
            node.inst->name.contains("SWAPREL") || mf->getSubtarget().getInstrInfo()->verifyInstruction(mi, why))
          continue;
        // The compiler widens the data of ds_gws_* to an aligned pair, which the encoding does not show.
        if (node.inst->name.starts_with("DS_GWS")) continue;
        // These concern the compiler's bookkeeping, not the hardware: the sign of a 16-bit
        // immediate, the tie on a partly preserved destination, constants in SDWA.
        if (!why.contains("SOPK") && !why.contains("tied") && !why.starts_with("Only reg allowed"))
          out.push_back({Hazard, place.second, "is illegal: " + why.str()});
      }
  }
};

} // namespace
