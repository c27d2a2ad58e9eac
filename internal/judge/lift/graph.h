// Control flow: everything that one routine can execute.
#pragma once
#include "decode.h"

namespace {

enum Kind { Hazard, Wait };
struct Finding { Kind kind; uint64_t address; string what; };
using Findings = std::vector<Finding>;

enum Flow { Plain, Branch, Call, Return, StubCall, Jump };
using Place = std::pair<unsigned, uint64_t>; // (stub context, address)
struct Node {
  const Inst *inst;
  Flow flow = Plain;
  SmallVector<Place, 2> next; // a branch's target comes first
};

// Everything one routine can execute short of a call to a compiled function: its own bytes,
// whatever it jumps to, and a private copy of each stub for each place that calls it.
struct Graph {
  Machine &m;
  const Routine &routine;
  std::map<Place, Node> nodes;
  std::vector<Place> roots;
  std::set<uint64_t> callees;
  struct Context { Place back; unsigned depth; };
  std::vector<Context> contexts{{{}, 0}};
  Findings faults;
  bool returns = false;

  Graph(Machine &m, const Routine &r) : m(m), routine(r) {
    explore({0, r.start}, true);
    uint64_t end = r.start + std::min<uint64_t>(r.size, codeAt(r.start).size());
    for (uint64_t a = r.start; a < end;) {
      if (!nodes.count({0, a}) && !isPadding(a) && m.at(a).size) explore({0, a}, false);
      auto it = nodes.find({0, a});
      a += it == nodes.end() ? 4 : it->second.inst->size;
    }
    Place last{0, 0};
    for (auto &[place, node] : nodes) {
      if (place < last) faults.push_back({Hazard, place.second, "is a jump target inside another instruction"});
      last = {place.first, place.second + node.inst->size};
    }
  }

  // The value of a register pair at `address`, if s_getpc_b64 and constants just made it.
  std::optional<uint64_t> pcRelative(Place place, MCRegister pair) {
    auto it = nodes.find(place);
    for (int steps = 0;; steps++) {
      if (it == nodes.begin() || steps == 64) return {};
      Place after = it->first;
      --it;
      if (it->second.flow != Plain || it->second.next.empty() || it->second.next[0] != after) return {};
      const Inst &i = *it->second.inst;
      if (i.name == "S_GETPC_B64" && i.mc.getOperand(0).getReg() == pair) break;
    }
    const uint64_t pc = it->first.second + 4;
    uint64_t value = pc;
    for (++it; it->first != place; ++it) {
      const Inst &i = *it->second.inst;
      if (!mii->get(i.opcode).getNumDefs() || !i.mc.getOperand(0).isReg()) continue;
      MCRegister written = i.mc.getOperand(0).getReg();
      if (!mri->regsOverlap(written, pair) || i.name == "S_SEXT_I32_I16") continue;
      if (i.mc.getNumOperands() != 3) return {};
      auto a = i.mc.getOperand(1), b = i.mc.getOperand(2);
      if (!a.isReg() && i.name.starts_with("S_ADD")) std::swap(a, b);
      if (!a.isReg() || a.getReg() != written || b.isReg()) return {};
      uint64_t n = number(b);
      if (i.name == "S_ADD_U32") value += uint32_t(n);
      else if (i.name == "S_ADDC_U32") value += n << 32;
      else if (i.name == "S_SUB_U32") value -= uint32_t(n);
      else if (i.name == "S_SUBB_U32") value -= n << 32;
      else if (i.name == "S_ADD_U64") value += n;
      else return {};
    }
    if (value == pc) return {}; // the offsets of an unlinked object are still 0
    return value;
  }

  void explore(Place root, bool reached) {
    if (m.at(root.second).size) roots.push_back(root);
    else faults.push_back({Hazard, root.second, "is an entry point but not an instruction"});
    for (std::vector<Place> work{root}; !work.empty();) {
      Place place = work.back();
      work.pop_back();
      auto [context, address] = place;
      const Inst &i = m.at(address);
      if (!i.size || nodes.count(place)) continue;
      Node &n = nodes[place] = Node{&i, Plain, {}};
      const MCInstrDesc &desc = mii->get(i.opcode);
      Place after{context, address + i.size};
      auto relative = [&] { return after.second + 4 * int16_t(number(i.mc.getOperand(i.mc.getNumOperands() - 1))); };
      bool atEnd = after.second == routine.start + routine.size;
      if (i.name == "S_SETPC_B64") {
        auto to = i.mc.getOperand(0).isReg() ? pcRelative(place, i.mc.getOperand(0).getReg()) : std::nullopt;
        if (to && *to != routine.start && routines.count(*to) && opensWithFullWait(m, *to))
          n.flow = Call, callees.insert(*to); // a tail call
        else if (to) n.flow = Jump, n.next = {{context, *to}};
        else if (context) n.flow = Jump, n.next = {contexts[context].back};
        else n.flow = Return, returns = true;
      } else if (i.name == "S_SWAPPC_B64" || i.name == "S_CALL_B64") {
        std::optional<uint64_t> to;
        if (i.name == "S_CALL_B64") to = relative();
        else if (i.mc.getOperand(1).isReg()) to = pcRelative(place, i.mc.getOperand(1).getReg());
        if (to && !opensWithFullWait(m, *to) && contexts[context].depth < 3) {
          contexts.push_back({after, contexts[context].depth + 1});
          n.flow = StubCall, n.next = {{contexts.size() - 1, *to}};
        } else {
          n.flow = Call;
          if (to) callees.insert(*to);
          if (!atEnd) n.next = {after};
        }
      } else if (i.name == "S_BRANCH" || (i.name.starts_with("S_CBRANCH_") && i.mc.getNumOperands() == 1 && i.mc.getOperand(0).isImm())) {
        n.flow = Branch, n.next = {{context, relative()}};
        if (i.name != "S_BRANCH") n.next.push_back(after);
      } else if (!desc.isReturn() && !i.name.starts_with("S_ENDPGM") && !i.name.starts_with("S_CODE_END") &&
                 !(atEnd && (i.name == "S_TRAP" || !reached)))
        n.next = {after};
      erase_if(n.next, [&](Place to) {
        if (m.at(to.second).size) return false;
        if (reached) faults.push_back({Hazard, place.second, formatv("leads to {0:x}, which is not an instruction", to.second)});
        return true;
      });
      append_range(work, n.next);
    }
  }
};

} // namespace
