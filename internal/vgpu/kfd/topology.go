package kfd

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/wavegraft/wavegraft/internal/vgpu/shader"
	"github.com/wavegraft/wavegraft/target"
)

// MaxGPUs is the most devices that one driver can have.
const MaxGPUs = 8

const (
	// DeviceMemory is the size of each GPU's own memory. Only the pages that are touched cost the host any.
	DeviceMemory = 8 << 30

	firstGPUID      = 0x1234
	firstRenderNode = 256 - MaxGPUs // the shim has this number too
	firstSIMD       = 0x1000
)

// tree writes files below a folder, and keeps the errors for the end.
type tree struct {
	root string
	err  *error
}

func (t tree) sub(format string, args ...any) tree {
	return tree{filepath.Join(t.root, fmt.Sprintf(format, args...)), t.err}
}

func (t tree) create(name string, create func(path string) error) {
	path := filepath.Join(t.root, name)
	if *t.err == nil {
		*t.err = errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), create(path))
	}
}

func (t tree) text(name string, value any) {
	t.create(name, func(path string) error { return os.WriteFile(path, fmt.Appendln(nil, value), 0o400) })
}

func (t tree) folder(name string) {
	t.create(name, func(path string) error { return os.MkdirAll(path, 0o700) })
}

func (t tree) link(name, to string) {
	t.create(name, func(path string) error { return os.Symlink(to, path) })
}

// properties writes a file of "name value" lines from alternating names and values.
func (t tree) properties(name string, pairs ...any) {
	var lines []string
	for i := 0; i < len(pairs); i += 2 {
		lines = append(lines, fmt.Sprintf("%s %d", pairs[i], pairs[i+1]))
	}
	t.text(name, strings.Join(lines, "\n"))
}

// writeSystem writes the parts of /dev, /proc and /sys that a machine with the driver has and others lack.
func writeSystem(dir string, config Config, hostMemory uint64) (err error) {
	root := tree{dir, &err}
	modules, _ := os.ReadFile("/proc/modules") // a kernel without modules has none
	root.text("proc/modules", strings.TrimSpace("amdgpu 4096 0 - Live 0x0000000000000000\n"+string(modules)))
	module := root.sub("sys/module/amdgpu")
	module.text("initstate", "live")
	module.text("coresize", 4096)
	module.text("refcnt", 0)
	module.folder("holders")

	root.link("dev/kfd", os.DevNull) // for stat and access; the shim answers open itself
	root.link("sys/class/kfd/kfd", "../../devices/virtual/kfd/kfd")
	topology := root.sub("sys/devices/virtual/kfd/kfd/topology")
	topology.text("generation_id", 1)
	topology.properties("system_properties", "platform_oem", 0, "platform_id", 0, "platform_rev", 0)
	writeCPU(topology.sub("nodes/0"), config.GPUs, hostMemory)
	for i := range config.GPUs {
		root.link(fmt.Sprintf("dev/dri/renderD%d", firstRenderNode+i), os.DevNull)
		writeGPU(topology.sub("nodes/%d", i+1), config.Target, i)
		// A link from the CPU, with the public heap, tells the runtimes that the CPU can reach all device memory.
		writeLink(topology, i, 0, i+1, config.NoHostAtomics)
		writeLink(topology, 0, i+1, 0, config.NoHostAtomics)
	}
	return err
}

func writeCPU(node tree, gpus int, memory uint64) {
	const systemHeap = 0
	node.text("gpu_id", 0)
	node.text("name", "")
	node.properties("properties", "cpu_cores_count", runtime.NumCPU(), "simd_count", 0, "mem_banks_count", 1,
		"caches_count", 0, "io_links_count", gpus, "gfx_target_version", 0)
	writeBank(node, systemHeap, memory)
}

func writeGPU(node tree, id target.ID, index int) {
	const (
		publicHeap    = 1
		aqlDoorbell   = 2 << 12
		sramECC       = 1 << 26
		dataCacheOfCU = 9
	)
	p := id.Processor
	capability, simds := aqlDoorbell, 4
	if id.SRAMECC == target.On {
		capability |= sramECC
	}
	if p.HasWGP {
		simds = 2
	}
	node.text("gpu_id", firstGPUID+index)
	node.text("name", p.Name)
	node.properties("properties", "cpu_cores_count", 0, "simd_count", shader.ComputeUnits*simds,
		"mem_banks_count", 1, "caches_count", 2, "io_links_count", 1, "simd_id_base", firstSIMD,
		"max_waves_per_simd", p.MaxWaves, "lds_size_in_kb", p.LDS>>10, "gds_size_in_kb", 0, "num_gws", 64,
		"wave_front_size", p.Lanes, "array_count", 1, "simd_arrays_per_engine", 1,
		"cu_per_simd_array", shader.ComputeUnits, "simd_per_cu", simds, "max_slots_scratch_cu", 32,
		"gfx_target_version", p.Major*10000+p.Minor*100+p.Stepping, "vendor_id", 0x1002, "device_id", pciDevice(p),
		"location_id", (3+index)<<8, "domain", 0, "drm_render_minor", firstRenderNode+index,
		"num_sdma_engines", 2, "num_sdma_queues_per_engine", 8, "num_cp_queues", 24,
		"max_engine_clk_fcompute", 1000, "capability", capability, "unique_id", uint64(0x7767)<<48+uint64(index), "num_xcc", 1,
		// From firmware 24 on, ROCm 7 expects a gfx950 to give back scratch on its own.
		"fw_version", 20, "sdma_fw_version", 100)
	writeBank(node, publicHeap, DeviceMemory)
	for i, kilobytes := range []int{16, 4096} {
		node.sub("caches/%d", i).properties("properties", "processor_id_low", firstSIMD, "level", i+1,
			"size", kilobytes, "cache_line_size", 64, "type", dataCacheOfCU)
	}
}

func writeBank(node tree, heap int, size uint64) {
	node.properties("mem_banks/0/properties", "heap_type", heap, "size_in_bytes", size, "flags", 0, "width", 64, "mem_clk_max", 1000)
}

// writeLink describes a PCIe link. Device printf needs it to carry atomics.
func writeLink(topology tree, index, from, to int, noAtomics bool) {
	const enabled, no32BitAtomics, no64BitAtomics = 1, 4, 8
	flags := enabled
	if noAtomics {
		flags |= no32BitAtomics | no64BitAtomics
	}
	topology.sub("nodes/%d/io_links/%d", from, index).properties("properties", "type", 2, "node_from", from, "node_to", to, "weight", 20, "flags", flags)
}
