package host_test

import "testing"

// The compiler gives device variables protected visibility, so the references are made by hand.
const usesHostVariables = `
#define HOST(name) (*({ unsigned **slot; asm("s_getpc_b64 vcc\n s_add_u32 vcc_lo, vcc_lo, " #name "@gotpcrel32@lo+4\n" \
  "s_addc_u32 vcc_hi, vcc_hi, " #name "@gotpcrel32@hi+12\n s_mov_b64 %0, vcc" : "=s"(slot) : : "vcc", "scc"); *slot; }))
#define EXPANDED(name) HOST(name)
extern "C" __global__ void use_host() {
  if (__builtin_amdgcn_workitem_id_x() != 0) return;
  HOST(host_total) += EXPANDED(ADDEND);
  HOST(host_static) += 1;
}`

func hostVariableModule(t *testing.T, addend string) string {
	return compileModule(t, "gfx908", usesHostVariables, "-DADDEND="+addend, "-Xoffload-linker", "--unresolved-symbols=ignore-all")
}

func TestAKernelReadsAndWritesHostVariables(t *testing.T) {
	t.Parallel()
	library := compileC(t, "addend.so", "unsigned in_library = 100;", "-shared", "-fPIC", "-s")
	m := hostVariableModule(t, "in_library")
	for _, flags := range []string{"", "--tool blocks"} {
		run(t, flags, client(t), "dlopen", library, "load", m, "launch", "use_host", "1", "wait", "variables",
			"unload", "load", m, "launch", "use_host", "2", "wait", "variables").exits(0).prints("140 8\n340 10\n")
	}
}

func TestHIPModulesReachHostVariables(t *testing.T) {
	t.Parallel()
	run(t, "--tool blocks", scenes(t), "module", hostVariableModule(t, "host_static")).exits(0).prints("0 47\n")
}

func TestAnUnresolvedSymbolIsNamed(t *testing.T) {
	t.Parallel()
	load := client(t) + " load " + hostVariableModule(t, "nowhere_defined")
	run(t, "", "sh", "-c", load).exits(3).says("undefined-symbol", "nowhere_defined")
	run(t, "", "sh", "-c", load+"; true").exits(1)
	run(t, "--error-exitcode 9", "sh", "-c", load+"; true").exits(9)
}
