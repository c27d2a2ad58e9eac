package target

// The most SGPRs with which a SIMD still holds 10, 9, 8, ... waves.
var (
	gfx6SGPRLimits = []int{48, 56, 64, 72, 80}
	gfx8SGPRLimits = []int{80, 88, 100}
)

// Each family is its predecessor with some changes.
var (
	gfx6 = &Processor{
		Family: GFX6, Lanes: 64, SGPRs: 104, MaxWaves: 10, LDS: 32 << 10, LDSGranule: 256, HasIEEEMode: true,
		vectorFile: 256, vectorBlock: 4, vectorGranule: 4, vectorLimit: 256, sgprLimits: gfx6SGPRLimits,
	}
	gfx7   = gfx6.with(func(p *Processor) { p.Family, p.LDS, p.LDSGranule = GFX7, 64<<10, 512 })
	gfx8   = gfx7.with(func(p *Processor) { p.Family, p.SGPRs, p.sgprLimits = GFX8, 102, gfx8SGPRLimits })
	gfx9   = gfx8.with(xnack, func(p *Processor) { p.Family, p.Generic = GFX9, "gfx9-generic" })
	gfx908 = gfx9.with(sramecc, func(p *Processor) { p.Family, p.Generic, p.HasAGPRs = GFX908, "", true })
	gfx90a = gfx908.with(func(p *Processor) {
		p.Family, p.MaxWaves = GFX90A, 8
		p.UnifiedVGPRs, p.EvenVGPRTuples, p.PackedWorkItemIDs, p.KernargPreload = true, true, true, true
		p.vectorFile, p.vectorBlock, p.vectorGranule, p.vectorLimit = 512, 8, 8, 512
	})
	gfx942 = gfx90a.with(func(p *Processor) { p.Family, p.Generic, p.ArchitectedScratch = GFX942, "gfx9-4-generic", true })
	gfx950 = gfx942.with(func(p *Processor) { p.Family, p.LDS, p.LDSGranule = GFX950, 160<<10, 1280 })

	gfx101 = &Processor{
		Family: GFX101, Generic: "gfx10-1-generic", Lanes: 32, SGPRs: 106, MaxWaves: 20, LDS: 64 << 10, LDSGranule: 512,
		HasWave32: true, HasWGP: true, HasXNACK: true, FixedSGPRs: true, StoreCounter: true, PadsWithCodeEnd: true, HasIEEEMode: true,
		vectorFile: 512, vectorBlock: 4, vectorGranule: 4, vectorLimit: 256,
	}
	gfx103 = gfx101.with(func(p *Processor) {
		p.Family, p.Generic, p.HasXNACK, p.MaxWaves, p.vectorBlock = GFX103, "gfx10-3-generic", false, 16, 8
	})
	gfx11 = gfx103.with(func(p *Processor) {
		p.Family, p.Generic, p.ArchitectedScratch, p.PackedWorkItemIDs, p.PrefetchBits = GFX11, "gfx11-generic", true, true, 6
		p.FreesVGPRsEarly = true
	})
	gfx115 = gfx11.with(func(p *Processor) { p.Family = GFX115 })
	gfx12  = gfx11.with(largeVectorFile, func(p *Processor) {
		p.Family, p.Generic, p.GroupIDsInTTMP, p.SplitCounters, p.PrefetchBits = GFX12, "gfx12-generic", true, true, 8
		p.HasIEEEMode = false
	})
	gfx125 = gfx12.with(func(p *Processor) {
		p.Family, p.Generic, p.LDS, p.LDSGranule = GFX125, "", 320<<10, 2048
		p.HasWGP, p.EvenVGPRTuples, p.KernargPreload = false, true, true
		p.vectorFile, p.vectorBlock, p.vectorGranule, p.vectorLimit = 512, 8, 8, 1024
	})
)

func xnack(p *Processor)           { p.HasXNACK = true }
func sramecc(p *Processor)         { p.HasSRAMECC = true }
func largeVectorFile(p *Processor) { p.vectorFile, p.vectorBlock = 768, 12 }
func noGeneric(p *Processor)       { p.Generic = "" }
func generic(p *Processor)         { p.Generic, p.IsGeneric = "", true }

var processors = []*Processor{
	gfx6.named("gfx600", 6, 0, 0, 0x20),
	gfx6.named("gfx601", 6, 0, 1, 0x21),
	gfx6.named("gfx602", 6, 0, 2, 0x3a),
	gfx7.named("gfx700", 7, 0, 0, 0x22),
	gfx7.named("gfx701", 7, 0, 1, 0x23),
	gfx7.named("gfx702", 7, 0, 2, 0x24),
	gfx7.named("gfx703", 7, 0, 3, 0x25),
	gfx7.named("gfx704", 7, 0, 4, 0x26),
	gfx7.named("gfx705", 7, 0, 5, 0x3b),
	gfx8.named("gfx801", 8, 0, 1, 0x28, xnack),
	gfx8.named("gfx802", 8, 0, 2, 0x29),
	gfx8.named("gfx803", 8, 0, 3, 0x2a),
	gfx8.named("gfx805", 8, 0, 5, 0x3c),
	gfx8.named("gfx810", 8, 1, 0, 0x2b, xnack),
	gfx9.named("gfx900", 9, 0, 0, 0x2c),
	gfx9.named("gfx902", 9, 0, 2, 0x2d),
	gfx9.named("gfx904", 9, 0, 4, 0x2e),
	gfx9.named("gfx906", 9, 0, 6, 0x2f, sramecc),
	gfx9.named("gfx909", 9, 0, 9, 0x31),
	gfx9.named("gfx90c", 9, 0, 12, 0x32),
	gfx9.named("gfx9-generic", 9, 0, 0, 0x51, generic),
	gfx908.named("gfx908", 9, 0, 8, 0x30),
	gfx90a.named("gfx90a", 9, 0, 10, 0x3f),
	// LLVM has dropped gfx940 and gfx941, but ROCm 6 libraries ship code for them.
	gfx942.named("gfx940", 9, 4, 0, 0x40, noGeneric),
	gfx942.named("gfx941", 9, 4, 1, 0x4b, noGeneric),
	gfx942.named("gfx942", 9, 4, 2, 0x4c),
	gfx942.named("gfx9-4-generic", 9, 4, 0, 0x5f, generic),
	gfx950.named("gfx950", 9, 5, 0, 0x4f),
	gfx101.named("gfx1010", 10, 1, 0, 0x33),
	gfx101.named("gfx1011", 10, 1, 1, 0x34),
	gfx101.named("gfx1012", 10, 1, 2, 0x35),
	gfx101.named("gfx1013", 10, 1, 3, 0x42),
	gfx101.named("gfx10-1-generic", 10, 1, 0, 0x52, generic),
	gfx103.named("gfx1030", 10, 3, 0, 0x36),
	gfx103.named("gfx1031", 10, 3, 1, 0x37),
	gfx103.named("gfx1032", 10, 3, 2, 0x38),
	gfx103.named("gfx1033", 10, 3, 3, 0x39),
	gfx103.named("gfx1034", 10, 3, 4, 0x3e),
	gfx103.named("gfx1035", 10, 3, 5, 0x3d),
	gfx103.named("gfx1036", 10, 3, 6, 0x45),
	gfx103.named("gfx10-3-generic", 10, 3, 0, 0x53, generic),
	gfx11.named("gfx1100", 11, 0, 0, 0x41, largeVectorFile),
	gfx11.named("gfx1101", 11, 0, 1, 0x46, largeVectorFile),
	gfx11.named("gfx1102", 11, 0, 2, 0x47),
	gfx11.named("gfx1103", 11, 0, 3, 0x44),
	gfx11.named("gfx11-generic", 11, 0, 0, 0x54, generic),
	gfx115.named("gfx1150", 11, 5, 0, 0x43),
	gfx115.named("gfx1151", 11, 5, 1, 0x4a, largeVectorFile),
	gfx115.named("gfx1152", 11, 5, 2, 0x55),
	gfx115.named("gfx1153", 11, 5, 3, 0x58),
	gfx12.named("gfx1200", 12, 0, 0, 0x48),
	gfx12.named("gfx1201", 12, 0, 1, 0x4e),
	gfx12.named("gfx12-generic", 12, 0, 0, 0x59, generic),
	gfx125.named("gfx1250", 12, 5, 0, 0x49),
	gfx125.named("gfx1251", 12, 5, 1, 0x5a),
}

var oldNames = map[string]string{
	"tahiti": "gfx600", "pitcairn": "gfx601", "verde": "gfx601", "hainan": "gfx602", "oland": "gfx602",
	"kaveri": "gfx700", "hawaii": "gfx701", "kabini": "gfx703", "mullins": "gfx703", "bonaire": "gfx704",
	"carrizo": "gfx801", "iceland": "gfx802", "tonga": "gfx802", "fiji": "gfx803", "polaris10": "gfx803",
	"polaris11": "gfx803", "tongapro": "gfx805", "stoney": "gfx810",
}

var byName = func() map[string]*Processor {
	index := make(map[string]*Processor)
	for _, p := range processors {
		index[p.Name] = p
	}
	for old, name := range oldNames {
		index[old] = index[name]
	}
	return index
}()

func (p *Processor) with(changes ...func(*Processor)) *Processor {
	changed := *p
	for _, change := range changes {
		change(&changed)
	}
	return &changed
}

func (p *Processor) named(name string, major, minor, stepping int, machine uint8, changes ...func(*Processor)) *Processor {
	row := p.with(changes...)
	row.Name, row.Major, row.Minor, row.Stepping, row.ELFMachine = name, major, minor, stepping, machine
	return row
}
