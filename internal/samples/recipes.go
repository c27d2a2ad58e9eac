package samples

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
)

// There are three translation units: a, b, and d, whose constants look like container headers.
var (
	unitSources = map[rune]string{'a': "a.hip", 'b': "b.hip", 'd': "-DDECOY b.hip"}
	unitKernels = map[rune][]string{'a': {"_Z5scalePffi", "fill"}, 'b': {"_Z3addIiEvPT_PKS0_"}, 'd': {"decoy"}}
)

const pageAligned = "-bundle-align=4096"

func (b *builder) buildAll() {
	b.bareObjects()
	b.bundles()
	b.libraries()
	b.executables()
	b.archives()
	b.relocatableDeviceCode()
	b.newDriver()
	b.otherHosts()
	b.kpacks()
	b.damaged()
}

// hip compiles the unit whose letter starts name.
func (b *builder) hip(name, flags string) {
	unit := rune(name[0])
	b.run("clang -x hip -nogpuinc -nogpulib -O2 -cuid=%c --no-offload-new-driver %s %s -c -o %s", unit, flags, unitSources[unit], name)
}

func (b *builder) device(name, target, kind, flags string) string {
	b.hip(name, "--offload-device-only --no-gpu-bundle-output --offload-arch="+target+" "+flags)
	return b.describe(name, target, kind, name[:1])
}

func (b *builder) bundle(name, version, flags string, objects ...string) string {
	ids, inputs := "host-x86_64-unknown-linux-gnu", "-input=/dev/null"
	for _, name := range objects {
		object := b.holds[name][0]
		prefix := map[string]string{"spirv": "hip-spirv64", "bitcode": "hip-amdgcn", "elf": "hipv4-amdgcn"}[object.Kind]
		ids += "," + prefix + "-amd-amdhsa--" + object.Target
		inputs += " -input=" + name
	}
	b.run("COMPRESSED_BUNDLE_FORMAT_VERSION=%s clang-offload-bundler -type=bc %s -targets=%s %s -output=%s", version, flags, ids, inputs, name)
	return b.contains(name, objects...)
}

func (b *builder) host(name, bundle, flags string) string {
	b.hip(name, "--offload-arch=gfx90a --offload-host-only -Xclang -fcuda-include-gpubinary -Xclang "+bundle+" "+flags)
	return b.contains(name, bundle)
}

func (b *builder) library(name string, objects ...string) {
	b.run("clang -fuse-ld=lld -shared -o %s %s", name, strings.Join(objects, " "))
	b.publish(b.contains(name, objects...))
}

func (b *builder) assemble(name, source string) string {
	b.write(name+".s", []byte(source))
	b.run("clang -c -o %s %[1]s.s", name)
	return name
}

func (b *builder) embed(name, section string, align int, blobs ...string) string {
	source := ".section " + section + "\n"
	for _, blob := range blobs {
		source += fmt.Sprintf(".balign %d\n.incbin %q\n", align, blob)
	}
	return b.contains(b.assemble(name, source), blobs...)
}

func (b *builder) bareObjects() {
	b.publishAs("bare-v4.hsaco", b.device("a.v4", "gfx906", "elf", "-mcode-object-version=4"))
	b.publishAs("bare-v5.hsaco", b.device("a.90a", "gfx90a", "elf", "-mcode-object-version=5"))
	b.publishAs("bare-v6.hsaco", b.device("a.942", "gfx942:sramecc+:xnack-", "elf", "-mcode-object-version=6"))
	b.publishAs("bare-generic.hsaco", b.device("a.gen", "gfx11-generic", "elf", "-mcode-object-version=6"))
	b.publishAs("bare-debug.hsaco", b.device("a.debug", "gfx1201", "elf", "-g"))
	b.run("llvm-objcopy --strip-all %s b.stripped", b.device("b.90a", "gfx90a", "elf", ""))
	b.publishAs("bare-stripped.hsaco", b.describe("b.stripped", "gfx90a", "elf", "b"))
	b.publishAs("bare-relocatable.o", b.device("a.rel", "gfx90a", "elf-rel", "-fhip-emit-relocatable"))
	b.publishAs("bare-decoy.hsaco", b.device("d.90a", "gfx90a", "elf", ""))
}

func (b *builder) bundles() {
	plain := func(name string, objects ...string) string { return b.bundle(name, "3", pageAligned, objects...) }
	b.publishAs("bundle.hipfb", plain("a.fb", "a.90a", b.device("a.1100", "gfx1100", "elf", "")))
	plain("b.fb", "b.90a", b.device("b.1100", "gfx1100", "elf", ""))
	b.publishAs("bundle-decoy.hipfb", plain("d.fb", "d.90a"))
	b.publish(
		b.bundle("bundle-unpadded.hipfb", "3", "", "a.90a", "a.1100"),
		plain("bundle-xnack.hipfb", b.device("a.on", "gfx90a:xnack+", "elf", ""), b.device("a.off", "gfx90a:xnack-", "elf", ""), "a.942"),
		plain("bundle-generic.hipfb", "a.gen", "a.1100"),
		plain("bundle-spirv.hipfb", b.device("a.spv", "amdgcnspirv", "spirv", "-use-spirv-backend -save-temps"), "a.90a"),
	)
	// Named .hsaco, as run-time compilers name them.
	b.publishAs("ccob-v1-zlib.hsaco", b.compress("a.z1", 1, Zlib, "a.fb"))
	b.publishAs("ccob-v1-zstd.hsaco", b.compress("b.z1", 1, Zstd, "b.fb"))
	b.publishAs("ccob-v2-zlib.hsaco", b.compress("a.z2", 2, Zlib, "a.fb"))
	b.publishAs("ccob-v2-zstd.hsaco", b.bundle("b.z", "2", pageAligned+" -compress", "b.90a", "b.1100"))
	b.publishAs("ccob-v3-zlib.hsaco", b.compress("a.z3", 3, Zlib, "a.fb"))
	b.publishAs("ccob-v3-zstd.hsaco", b.bundle("a.z", "3", pageAligned+" -compress", "a.90a", "a.1100"))
	b.publishAs("ccob-decoy.hsaco", b.compress("d.z", 3, Zstd, "d.fb"))
	if !bytes.Contains(b.read("d.z")[32:], []byte("CCOB")) {
		b.Fatal("the decoy's magic did not survive compression")
	}
	// A .hip_fatbin section on its own, as objcopy --dump-section writes it.
	b.write("section-ccob-ccob.bin", slices.Concat(b.read("a.z"), make([]byte, -len(b.read("a.z"))&4095), b.read("b.z")))
	b.publish(b.contains("section-ccob-ccob.bin", "a.z", "b.z"))
}

func (b *builder) compress(name string, version, method uint16, bundle string) string {
	b.write(name, Compress(version, method, b.read(bundle)))
	return b.contains(name, bundle)
}

func (b *builder) libraries() {
	for _, bundle := range strings.Fields("a.fb b.fb d.fb a.z b.z d.z a.z1 b.z1") {
		b.host(bundle+".o", bundle, "-fPIC")
	}
	b.publishAs("host.o", "a.fb.o")
	b.publishAs("host-ccob.o", "a.z.o")
	b.run("ld.lld -r -o host-merged.o a.fb.o b.z.o")
	b.publish(b.contains("host-merged.o", "a.fb.o", "b.z.o"))
	b.library("lib-one.so", "a.fb.o")
	b.library("lib-plain-plain.so", "a.fb.o", "b.fb.o")
	b.library("lib-ccob-ccob.so", "a.z.o", "b.z.o")
	b.library("lib-ccobv1-ccobv1.so", "a.z1.o", "b.z1.o")
	b.library("lib-plain-ccob.so", "a.fb.o", "b.z.o")
	b.library("lib-ccob-plain.so", "a.z.o", "b.fb.o")
	b.library("lib-decoy-plain.so", "d.fb.o", "a.fb.o")
	b.library("lib-decoy-ccob.so", "d.z.o", "a.z.o")
	b.library("lib-ccob-ccob-plain.so", "a.z.o", "d.z.o", "b.fb.o")
}

func (b *builder) executable(name, flags string, objects ...string) {
	b.run("clang %s -o %s runtime.o %s", flags, name, strings.Join(objects, " "))
	b.publish(b.contains(name, objects...))
}

func (b *builder) executables() {
	b.run("clang -Wall -Wextra -Werror -O1 -fPIC -c runtime.c")
	b.publishAs("no-gpu.o", "runtime.o")
	b.executable("exe-stripped", "-fuse-ld=lld -pie -s", "a.fb.o", "b.z.o")
	b.executable("exe-gnu-ld", "-fuse-ld=bfd -pie", "a.fb.o", "b.z.o")
	b.executable("exe-no-pie", "-fuse-ld=lld -no-pie", "a.fb.o", "b.z.o")
	b.executable("exe-relr", "-fuse-ld=lld -pie -Wl,-z,pack-relative-relocs", "a.fb.o", "b.z.o")
	b.executable("exe-unoptimized", "-fuse-ld=lld -no-pie", b.host("a.O0.o", "a.fb", "-O0 -fno-pic -fcf-protection"), "b.z.o")
	b.run("llvm-objcopy --strip-sections exe-stripped exe-no-sections")
	b.publish(b.contains("exe-no-sections", "exe-stripped"))
}

// archives have a long member name, a member without GPU code, and a repeated name.
func (b *builder) archives() {
	const first, second = "x/kernels_with_a_long_name.o", "y/kernels_with_a_long_name.o"
	b.write(first, b.read("a.fb.o"))
	b.write(second, b.read("b.z.o"))
	for _, archive := range [][2]string{{"static.a", "gnu"}, {"static-bsd.a", "bsd"}, {"static-windows.lib", "coff"}} {
		b.run("llvm-ar qcD --format=%s %s %s runtime.o %s", archive[1], archive[0], first, second)
		b.publish(b.contains(archive[0], "a.fb.o", "b.z.o"))
	}
	b.run("llvm-ar qcD --thin thin.a host.o b.z.o")
	b.publish(b.contains("thin.a", "host.o", "b.z.o"))
}

func bitcodeOf(unit, target string) string { return unit + "-hip-amdgcn-amd-amdhsa-" + target + ".bc" }

// DeviceLink is the start of a clang command that finishes -fgpu-rdc objects.
const DeviceLink = "clang --hip-link -fgpu-rdc -no-hip-rt --offload-arch=gfx1100 -Qunused-arguments -nogpulib -shared"

// relocatableDeviceCode is bitcode until the final link. -save-temps keeps what the driver packs.
func (b *builder) relocatableDeviceCode() {
	for _, unit := range []string{"a", "b"} {
		b.hip(unit+".rdc.o", "-fgpu-rdc -fPIC --offload-arch=gfx1100 --offload-arch=gfx90a:xnack+ -save-temps")
		b.contains(unit+".rdc.o",
			b.describe(bitcodeOf(unit, "gfx1100"), "gfx1100", "bitcode", unit),
			b.describe(bitcodeOf(unit, "gfx90a:xnack+"), "gfx90a:xnack+", "bitcode", unit))
	}
	b.publishAs("rdc.o", "a.rdc.o")
	b.publish(b.bundle("rdc-bundle.bc", "3", "", bitcodeOf("a", "gfx1100"), bitcodeOf("a", "gfx90a:xnack+")))
	// Two wrappers that share one bundle.
	b.run("%s -save-temps --no-offload-new-driver a.rdc.o b.rdc.o -o rdc-linked.so", DeviceLink)
	b.publish(b.contains("rdc-linked.so", b.describe("a.out-hip-amdgcn-amd-amdhsa-gfx1100", "gfx1100", "elf", "ab")))
}

func (b *builder) offload(name, kind string, images ...string) string {
	var flags string
	for _, image := range images {
		flags += fmt.Sprintf(" --image=file=%s,triple=amdgcn-amd-amdhsa,arch=%s,kind=%s", image, b.holds[image][0].Target, kind)
	}
	b.run("llvm-offload-binary -o %s %s", name, flags)
	return b.contains(name, images...)
}

func (b *builder) newDriver() {
	object := func(name string, bitcode ...string) string {
		b.hip(name+".o", "-fgpu-rdc -fPIC --offload-new-driver --offload-arch=gfx1100 --offload-host-only -Xclang -fembed-offload-object="+
			b.offload(name, "hip", bitcode...))
		return b.contains(name+".o", name)
	}
	b.publishAs("newdriver.o", object("a.two", bitcodeOf("a", "gfx1100"), bitcodeOf("a", "gfx90a:xnack+")))
	b.publishAs("offload-binary.bin", "a.two")
	b.run("ld.lld -r -o newdriver-merged.o a.two.o %s", object("b.new", bitcodeOf("b", "gfx1100")))
	b.publish(b.contains("newdriver-merged.o", "a.two.o", "b.new.o"))
	// Linked HIP is a .hip_fatbin again, but not page-aligned.
	b.run("%s -save-temps --offload-new-driver %s b.new.o -o newdriver-linked.so", DeviceLink, object("a.new", bitcodeOf("a", "gfx1100")))
	b.publish(b.contains("newdriver-linked.so", b.describe("newdriver-linked.so.amdgcn.gfx1100.img", "gfx1100", "elf", "ab")))

	// Linked OpenMP keeps finished code objects in .llvm.offloading, and points at both ends of each.
	b.library("lib-openmp.so", b.embed("openmp.o", `.llvm.offloading,"a",@llvm_offloading`, 8, b.offload("a.openmp", "openmp", "a.90a")))
	b.run("llvm-offload-wrapper --kind=openmp --triple=x86_64-unknown-linux-gnu -o wrapped.bc a.openmp %s", b.offload("b.openmp", "openmp", "b.90a"))
	b.run("clang -fPIC -Wno-override-module -c wrapped.bc")
	b.publishAs("openmp-wrapped.o", b.contains("wrapped.o", "a.openmp", "b.openmp"))
	b.executable("exe-openmp", "-fuse-ld=lld -pie", "wrapped.o")
	b.executable("exe-openmp-no-pie", "-fuse-ld=bfd -no-pie", "wrapped.o")
}

func (b *builder) otherHosts() {
	// HCC's layout has no padding anywhere. Real ones hold versions 2 and 3, which LLVM 22 cannot write.
	hcc := func(object string) string {
		id := "hcc-amdgcn-amd-amdhsa--" + b.holds[object][0].Target
		b.write(object+".hcc", Bundle(Payload{ID: "host-x86_64-unknown-linux"}, Payload{id, b.read(object)}))
		return b.contains(object+".hcc", object)
	}
	b.library("lib-hcc.so", b.embed("hcc.o", `.kernel,"aw",@progbits`, 1, hcc("a.v4"), hcc(b.device("b.v4", "gfx803", "elf", "-mcode-object-version=4"))))

	b.library("lib-rodata.so", b.embed("rodata.o", `.rodata,"a",@progbits`, 1, "a.90a", "b.z"))
	b.write("module.vmfb", slices.Concat([]byte("PK\x03\x04 another format"), b.read("a.90a"), []byte("between"), b.read("b.1100"), []byte("after")))
	b.publish(b.contains("module.vmfb", "a.90a", "b.1100"))

	const windows = "--target=x86_64-pc-windows-msvc"
	b.publishAs("windows.obj", b.host("a.obj", "a.fb", windows))
	b.run("%s /out:windows.dll a.obj %s", WindowsLink, b.host("b.obj", "b.z", windows))
	b.publish(b.contains("windows.dll", "a.obj", "b.obj"))
}

// WindowsLink is the start of a command that links the Windows samples.
const WindowsLink = "lld-link /dll /noentry /nodefaultlib /force:unresolved /brepro"

// kpacks makes a library that holds only a reference, and the archives that it names.
func (b *builder) kpacks() {
	b.write("sample_gfx90a.kpack", kpack(true, "gfx90a", "lib-kpack.so", b.read("a.90a"), b.read("b.90a")))
	b.write("sample_gfx1100.kpack", kpack(false, "gfx1100", "lib-kpack.so", b.read("a.1100"), b.read("b.1100")))
	b.publish(b.contains("sample_gfx90a.kpack", "a.90a", "b.90a"), b.contains("sample_gfx1100.kpack", "a.1100", "b.1100"))
	b.write("ref.bin", pack(map[string]any{"kernel_name": "lib-kpack.so", "kpack_search_paths": []string{"sample_@GFXARCH@.kpack"}}))
	b.assemble("kpack.o", `.section .rocm_kpack_ref,"a",@progbits
ref: .incbin "ref.bin"
.section .hipFatBinSegment,"aw",@progbits
.balign 8
.long 0x4B504948, 1
.quad ref, 0
.long 0x4B504948, 1
.quad ref, 1
`)
	b.library("lib-kpack.so", b.contains("kpack.o", "a.1100", "a.90a", "b.1100", "b.90a"))
}

func (b *builder) damaged() {
	bad := func(name string, data []byte) {
		b.write(name, data)
		b.Samples = append(b.Samples, Sample{Name: name, Damaged: true})
	}
	bad("bad-cut-bundle.hipfb", b.read("a.fb")[:6000])
	bad("bad-cut-ccob.hsaco", b.read("a.z")[:500])
	bad("bad-cut-elf.hsaco", b.read("a.90a")[:1000])
	bad("bad-entry-count.hipfb", Poke(b.read("a.fb"), 24, 1<<63-1))
	bad("bad-ccob-size.hsaco", Poke(b.read("a.z"), 16, 1<<40))
}
