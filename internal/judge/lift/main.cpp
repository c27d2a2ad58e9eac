// Lifts the functions of an AMDGPU code object to LLVM machine IR, runs the back end's own
// hazard and wait passes over them, and reports everything those passes wanted to add.
// The headers beside this file are its parts: one translation unit, because LLVM's own headers
// are most of the time that the build takes.
#include "lifted.h"
#include "rules.h"

int main(int argc, char **argv) {
  if (argc < 2 || argc > 3) die("usage: judge CODE_OBJECT [FUNCTION_REGEX]");
  Regex wanted(argc > 2 ? argv[2] : ".*");
  if (string why; !wanted.isValid(why)) die("bad FUNCTION_REGEX: " + why);
  auto file = object::ObjectFile::createObjectFile(argv[1]);
  if (!file) die(Twine(argv[1]) + ": " + toString(file.takeError()));
  auto *obj = dyn_cast<object::ELF64LEObjectFile>(file->getBinary());
  if (!obj || obj->getELFFile().getHeader().e_machine != ELF::EM_AMDGPU) die(Twine(argv[1]) + " is not an AMDGPU code object");
  readObject(*obj, obj->getELFFile());
  if (argc > 2 && none_of(routines, [&](auto &r) { return wanted.match(r.second.name); })) die(Twine("no function matches ") + argv[2]);

  LLVMInitializeAMDGPUTargetInfo(), LLVMInitializeAMDGPUTarget(), LLVMInitializeAMDGPUTargetMC(), LLVMInitializeAMDGPUDisassembler();
  auto &registry = *PassRegistry::getPassRegistry();
  initializeCore(registry), initializeAnalysis(registry), initializeCodeGen(registry), initializeTarget(registry);
  string error;
  if (!(target = TargetRegistry::lookupTarget(triple, error))) die(error);
  CrashRecoveryContext::Enable();

  // A function without a descriptor has the wave size of the object's first kernel.
  auto isWave32 = [](const uint8_t *d) { return gfx.Major >= 10 && (!d || read16le(d + 56) >> 10 & 1); };
  const uint8_t *firstDescriptor = nullptr;
  for (auto &[start, r] : routines)
    if (!firstDescriptor) firstDescriptor = r.descriptor;
  std::map<uint64_t, std::unique_ptr<Graph>> graphs;
  std::set<uint64_t> entered; // routines that another one jumps into or calls as a stub
  auto graphOf = [&](const Routine &r) -> Graph & {
    auto &g = graphs[r.start];
    if (!g) g = std::make_unique<Graph>(machine(isWave32(r.descriptor ? r.descriptor : firstDescriptor)), r);
    return *g;
  };
  SparseBitVector<4096> covered, judged; // by word: those that belong to some routine; instructions judged
  std::vector<Graph *> toJudge;
  for (auto &[start, r] : routines) {
    if (!wanted.match(r.name)) {
      for (uint64_t n = 0; n < std::min<uint64_t>(r.size, codeAt(start).size()); n += 4) covered.set((start + n) / 4);
      continue;
    }
    Graph &g = *toJudge.emplace_back(&graphOf(r));
    if (r.descriptor || opensWithFullWait(g.m, start))
      for (auto &[place, node] : g.nodes)
        if (place.second != start && routines.count(place.second)) entered.insert(place.second);
  }

  std::set<std::tuple<Kind, uint64_t, string>> printed;
  unsigned counts[2] = {}, skipped = 0;
  for (Graph *graph : toJudge) {
    Graph &g = *graph;
    const Routine &r = g.routine;
    const uint64_t start = r.start;
    bool compiled = opensWithFullWait(g.m, start);
    if (!r.descriptor && !compiled && entered.count(start)) continue; // judged where it is used
    for (auto &[place, node] : g.nodes)
      for (unsigned n = 0; n < node.inst->size; n += 4) covered.set((place.second + n) / 4);

    Findings found = g.faults;
    bool kernel = r.descriptor || (!compiled && !g.returns);
    bool finished = g.roots.empty() || CrashRecoveryContext().RunSafely([&] {
      {
        Lifted lifted(g, kernel);
        lifted.verify(found);
        lifted.run("post-RA-hazard-rec", Hazard, found);
      }
      if (gfx.Major >= 12) Lifted(g, kernel).run("amdgpu-wait-sgpr-hazards", Hazard, found);
      Lifted(g, kernel).run("si-insert-waitcnts", Wait, found);
    });
    checkSequences(g, found);
    if (r.descriptor) {
      Usage usage;
      std::set<uint64_t> seen{start};
      for (std::vector<Graph *> work{&g}; !work.empty();) {
        Graph *next = work.back();
        work.pop_back();
        usage.add(*next);
        for (uint64_t callee : next->callees)
          if (routines.count(callee) && seen.insert(callee).second) work.push_back(&graphOf(routines[callee]));
      }
      checkBudget(usage, r.descriptor, g.m.wave32, found);
      if (start % 256) found.push_back({Hazard, start, "is a kernel's entry but not aligned to 256 bytes"});
    }
    stable_sort(found, [](auto &a, auto &b) { return a.address < b.address; });
    for (auto &f : found)
      if (printed.insert({f.kind, f.address, f.what}).second) {
        counts[f.kind]++;
        outs() << formatv("{0} {1} {2:x}: `{3}` {4}\n", f.kind == Hazard ? "hazard" : "wait", r.name, f.address, g.m.text(f.address), f.what);
      }
    if (finished)
      for (auto &[place, node] : g.nodes) judged.set(place.second / 4);
    else
      skipped++, outs() << formatv("not judged {0} {1:x}: LLVM crashed on it\n", r.name, start);
  }

  for (auto &region : regions)
    for (uint64_t a = region.start, end = a + region.bytes.size(); a < end; a += 4) {
      if (covered.test(a / 4) || isPadding(a)) continue;
      uint64_t from = a, to = a;
      for (; a < end && !covered.test(a / 4); a += 4)
        if (!isPadding(a)) to = a + 4;
      skipped++, outs() << formatv("not judged {0:x}-{1:x}: no function covers or reaches these bytes\n", from, to);
    }
  for (auto &s : unloaded)
    skipped++, outs() << formatv("not judged {0:x}-{1:x}: code outside the executable segments\n", s.start, s.start + s.bytes.size());

  outs() << formatv("{0} instructions, {1} hazards, {2} waits, {3} skipped functions\n", judged.count(), counts[Hazard], counts[Wait], skipped);
  outs().flush();
  _Exit(counts[Hazard] ? 1 : 0);
}
