// Rules that no pass of LLVM checks.
#pragma once
#include "graph.h"

namespace {

void checkSequences(Graph &g, Findings &out) {
  for (auto &[place, node] : g.nodes) {
    const int deallocVgprs = 3;
    if (gfx.Major >= 11 && node.inst->name == "S_SENDMSG" && number(node.inst->mc.getOperand(0)) == deallocVgprs &&
        g.m.at(place.second + 4).name != "S_ENDPGM")
      out.push_back({Hazard, place.second, "frees the VGPRs but is not followed by s_endpgm"});
    if (node.inst->name != "S_CLAUSE") continue;
    uint64_t a = place.second + 4;
    StringRef unit;
    for (int left = (number(node.inst->mc.getOperand(0)) & 63) + 1; left; left--, a += g.m.at(a).size) {
      StringRef name = g.m.at(a).name;
      if (name == "S_NOP" || name == "S_WAITCNT_DEPCTR" || name == "S_DELAY_ALU") continue;
      StringRef is = name.starts_with("S_LOAD") || name.starts_with("S_BUFFER_LOAD") || name.contains("PREFETCH") ? "scalar"
                     : name.starts_with("V_") ? "alu" : name.starts_with("DS_") ? "lds"
                     : name.empty() || name.starts_with("S_") ? "" : "vector";
      if (is.empty() || (!unit.empty() && is != unit)) {
        out.push_back({Hazard, a, formatv("breaks the clause that starts at {0:x}", place.second)});
        break;
      }
      unit = is;
    }
  }
}

// The highest register of each file that some code names, and where.
struct Usage {
  struct Top { int index = -1; uint64_t address = 0; } v, a, s;
  bool vcc = false, flatScratch = false;
  BitVector noted{mri->getNumRegs()};
  void add(Graph &g) {
    for (auto &[place, node] : g.nodes) {
      auto note = [&, address = place.second](MCRegister reg) {
        if (noted[reg]) return;
        noted.set(reg);
        for (MCRegister part : mri->subregs_inclusive(reg)) {
          StringRef name = mri->getName(part);
          vcc |= name.starts_with("VCC"), flatScratch |= name.starts_with("FLAT_SCR");
          Top *top = name.consume_front("VGPR") ? &v : name.consume_front("AGPR") ? &a : name.consume_front("SGPR") ? &s : nullptr;
          int index;
          if (top && !name.consumeInteger(10, index) && index > top->index) *top = {index, address};
        }
      };
      for (auto &o : node.inst->mc)
        if (o.isReg() && o.getReg()) note(o.getReg());
      auto &desc = mii->get(node.inst->opcode);
      for (auto list : {desc.implicit_defs(), desc.implicit_uses()})
        for (MCRegister reg : list) vcc = vcc || !strncmp(mri->getName(reg), "VCC", 3);
    }
  }
};

void checkBudget(const Usage &u, const uint8_t *descriptor, bool wave32, Findings &out) {
  uint32_t rsrc3 = read32le(descriptor + 44), rsrc1 = read32le(descriptor + 48);
  int vgprs = ((rsrc1 & 63) + 1) * (unifiedVgprs || wave32 ? 8 : 4), agprs = vgprs;
  if (unifiedVgprs) {
    int split = ((rsrc3 & 63) + 1) * 4;
    agprs = std::max(vgprs - split, 0), vgprs = std::min(vgprs, split);
  }
  auto check = [&](Usage::Top top, char file, int granted) {
    if (top.index >= granted)
      out.push_back({Hazard, top.address, formatv("uses {0}{1}, but the descriptor leaves the kernel {2} of them", file, top.index, granted)});
  };
  check(u.v, 'v', vgprs), check(u.a, 'a', agprs);
  if (gfx.Major == 9)
    check(u.s, 's', int((rsrc1 >> 6 & 15) + 1) * 8 - (u.flatScratch || gfx.Minor >= 4 ? 6 : xnackOn && u.vcc ? 4 : u.vcc ? 2 : 0));
}

} // namespace
