// The code object: its target, executable bytes and routines.
#pragma once
#include "llvm.h"

namespace {

struct Region { uint64_t start; ArrayRef<uint8_t> bytes; };
struct Routine {
  string name;
  uint64_t start = 0, size = 0;
  const uint8_t *descriptor = nullptr; // set if a kernel descriptor points at start
};
std::vector<Region> regions;            // executable memory
std::vector<Region> unloaded;           // executable sections outside it
std::map<uint64_t, Routine> routines;   // by start
string cpu, features;
AMDGPU::IsaVersion gfx;
bool xnackOn, unifiedVgprs;

ArrayRef<uint8_t> codeAt(uint64_t address) {
  for (auto &r : regions)
    if (address - r.start < r.bytes.size()) return r.bytes.drop_front(address - r.start);
  return {};
}

void readObject(object::ELFObjectFileBase &obj, const object::ELF64LEFile &elf) {
  auto &header = elf.getHeader();
  unsigned flags = header.e_flags;
  switch (flags & ELF::EF_AMDGPU_MACH) {
#define GFX(N) case ELF::EF_AMDGPU_MACH_AMDGCN_GFX##N:
    GFX(900) GFX(902) GFX(904) GFX(906) GFX(908) GFX(909) GFX(90A) GFX(90C) GFX(942) GFX(950)
    GFX(1010) GFX(1011) GFX(1012) GFX(1013) GFX(1030) GFX(1031) GFX(1032) GFX(1033) GFX(1034) GFX(1035) GFX(1036)
    GFX(1100) GFX(1101) GFX(1102) GFX(1103) GFX(1150) GFX(1151) GFX(1152) GFX(1153) GFX(1200) GFX(1201)
    GFX(9_GENERIC) GFX(9_4_GENERIC) GFX(10_1_GENERIC) GFX(10_3_GENERIC) GFX(11_GENERIC) GFX(12_GENERIC)
#undef GFX
    break;
  default: die("the ELF header names a target outside gfx900 to gfx1201");
  }
  cpu = *obj.tryGetCPUName();
  gfx = AMDGPU::getIsaVersion(cpu);
  unifiedVgprs = cpu == "gfx90a" || (gfx.Major == 9 && gfx.Minor >= 4);
  // Two bits a feature: unsupported, any, off, on. Code object 3 has one bit a feature.
  unsigned xnack = flags >> 8 & 3, ecc = flags >> 10 & 3;
  if (header.e_ident[ELF::EI_ABIVERSION] < ELF::ELFABIVERSION_AMDGPU_HSA_V4)
    xnack = flags & 0x100 ? 3 : 2, ecc = flags & 0x200 ? 3 : 0;
  if (xnack >= 2) features += xnack == 3 ? "+xnack," : "-xnack,";
  if (ecc >= 2) features += ecc == 3 ? "+sramecc," : "-sramecc,";
  xnackOn = xnack == 3; // Not for "any": clang 15 reserves no XNACK_MASK there, and that code ships.

  bool linked = header.e_type != ELF::ET_REL;
  for (auto &p : must(elf.program_headers()))
    if (p.p_type == ELF::PT_LOAD && p.p_flags & ELF::PF_X)
      regions.push_back({p.p_vaddr, must(elf.getSegmentContents(p))});
  std::map<uint64_t, uint64_t> base; // of each section of an unlinked object
  uint64_t next = 0;
  for (auto &s : obj.sections()) {
    if (!s.isText() || !s.getSize()) continue;
    auto bytes = arrayRefFromStringRef(must(s.getContents()));
    if (!linked) {
      regions.push_back({base[s.getIndex()] = next, bytes});
      next = alignTo(next + bytes.size() + 1, 1 << 20);
    } else if (codeAt(s.getAddress()).size() < bytes.size())
      unloaded.push_back({s.getAddress(), bytes});
  }

  std::map<string, const uint8_t *> descriptors;
  auto take = [&](object::ELFSymbolRef symbol) {
    auto section = must(symbol.getSection());
    if (section == obj.section_end()) return;
    StringRef name = must(symbol.getName());
    uint64_t value = must(symbol.getValue());
    if (symbol.getELFType() == ELF::STT_FUNC) {
      Routine &r = routines[value + base[section->getIndex()]];
      if (r.name.empty() || symbol.getSize() > r.size) r.name = name, r.size = symbol.getSize();
    } else if (name.consume_back(".kd")) {
      auto bytes = arrayRefFromStringRef(must(section->getContents()));
      uint64_t offset = value - section->getAddress();
      if (offset > bytes.size() || bytes.size() - offset < 64) die("descriptor of " + name + " is cut short");
      const uint8_t *d = descriptors[name.str()] = &bytes[offset];
      if (!linked) return;
      Routine &r = routines[value + read64le(d + 16)];
      r.descriptor = d;
      if (r.name.empty()) r.name = name;
    }
  };
  for (auto s : obj.symbols()) take(s);
  for (auto s : obj.getDynamicSymbolIterators()) take(s);
  for (auto &[start, r] : routines) {
    r.start = start;
    if (!linked && descriptors.count(r.name)) r.descriptor = descriptors[r.name];
  }
}

} // namespace
