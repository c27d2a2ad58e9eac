package reports

import (
	"encoding/base64"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/internal/kept"
	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/results"
)

var picture = flag.String("picture", "", "write a screenshot of the transpose's page to this `file`")

// In the example, each of 64 waves goes round its loop 16 times. A wave's 64 floats fill 4 lines of
// 64 bytes, and the naive store spreads them over 64. A column of the plain tile lies in one bank.
func TestThePageOfATranspose(t *testing.T) {
	t.Parallel()
	b := newBrowser(t)
	b.open(export(t, transpose(t), "html", "page.html"))
	store, column := lineOf(t, "transpose", "out[x * size + y]"), lineOf(t, "transpose", "= tile[column][row]")

	contains(t, b.text("#findings b"),
		fmt.Sprintf("Line %d of transpose.hip touches 16 times the cache lines that it needs.", store),
		fmt.Sprintf("Line %d of transpose.hip takes 32 times the LDS cycles that it needs.", column))
	same(t, "findings of waste", b.eval(`all('#findings .tag.waste').length`), "2")
	for i, k := range asJSON(t, transpose(t)).Kernels {
		same(t, "instructions of "+k.Name, b.eval(`all('#kernels tbody tr')[%d].cells[3].textContent.replaceAll(',', '')`, i), fmt.Sprint(k.Instructions))
	}

	b.click("#findings a", "cache lines")
	b.until(`find('#kernel h2', 'naive')`)
	contains(t, b.text(".source .chosen"), "out[x * size + y] = value;", "16× cache lines")
	contains(t, b.text(".assembly .chosen"), "global_store_dword")
	contains(t, b.text(".access.chosen"), "lanes 1024 bytes apart", "uses 256 of the 4,096 bytes in 64 cache lines")
	same(t, "lanes and lines drawn", b.eval(`[all('.access.chosen .lane').length, all('.access.chosen .box').length]`), "64,64")
	contains(t, b.text(".flow .edge.back title"), "taken 960 times")

	b.click(".assembly .row", "global_load_dword")
	contains(t, b.text(".source .chosen"), "in[y * size + x]")
	contains(t, b.text(".access.chosen"), "no waste", "uses 256 of the 256 bytes in 4 cache lines")
	b.click(".source .row", "out[x * size + y]")
	if got := b.text(".assembly .chosen"); !strings.Contains(got, "global_store_dword") || strings.Contains(got, "global_load") {
		t.Errorf("the store's line leads to:\n%s", got)
	}
	b.click(".flow .node", "")
	same(t, "the first block's first row", b.eval(`find(".assembly .related") == find(".assembly .live")`), "true")
	b.enter("#find", "S_ENDPGM")
	contains(t, b.text(".assembly .chosen"), "s_endpgm")

	b.showKernel("tiled<0>")
	contains(t, b.text(".access.chosen"), "uses 1 of 32 banks; the busiest serves 64 words")
	b.showKernel("tiled<1>")
	same(t, "waste in the padded tile", b.text("#kernel .tag.waste"), "")

	b.enter("#search", "TILED <0")
	same(t, "kernels found", b.text("#kernels tbody tr:not([hidden]) .name"), "void tiled<0>(float const*, float*)")

	if *picture != "" {
		b.call("Emulation.setDeviceMetricsOverride", object{"width": 1360, "height": 700, "deviceScaleFactor": 1, "mobile": false})
		b.open(export(t, transpose(t), "html", "page.html"))
		b.eval(`(find('.command').textContent = './transpose', find('.source .title small').remove())`)
		clip := decode[object](t, b.eval(`JSON.stringify({x: 0, y: 0, width: 1360, height: find('.access').getBoundingClientRect().bottom + 8, scale: 1})`))
		shot := b.call("Page.captureScreenshot", object{"captureBeyondViewport": true, "clip": clip})
		check(t, os.WriteFile(*picture, testkit.Must(base64.StdEncoding.DecodeString(shot["data"].(string))), 0o666))
	}
}

func TestThePageOfAShippedLibrary(t *testing.T) {
	t.Parallel()
	dir := recorded(t, "gfx908", "divergence", program(t, "rocsparse_spmv")...)
	sources := t.TempDir()
	check(t, os.WriteFile(filepath.Join(sources, "csrmv_device.h"), []byte("\ufeff"+strings.Repeat("\tfrom the folder\r\n", 1000)), 0o666))
	b := newBrowser(t)
	b.open(export(t, dir, "html", "page.html", "--source", sources))
	contains(t, b.text("#findings"), "divergence", "of 64 lanes on")
	kernels := asJSON(t, dir).Kernels
	for i, k := range kernels {
		var blocks int
		for _, block := range k.Blocks {
			blocks += int(min(block.Executions, 1))
		}
		b.eval(`location.hash = '#k%d'`, i)
		b.until(fmt.Sprint("document.body.dataset.kernel == ", i))
		same(t, "blocks in the graph of "+k.Name, b.eval(`all('.flow .node').length`), fmt.Sprint(blocks))
		contains(t, b.text(".assembly .body"), "s_")
	}
	b.showKernel("csrmvn_general")
	contains(t, b.text(".source .body"), "\n    from the folder\n")
	contains(t, b.text(".source .title"), "common.h", "not found")
}

var hostile = []string{`<script>alert(1)</script>`, `=1+1`, `</script><img src=x onerror=alert(2)>`, `"'><!--{{.}}`, `javascript:alert(3)`}

// named returns a folder in which everything that a user's program can name has a hostile name.
func named(t *testing.T) string {
	r := results.New(results.GPU{Target: hostile[0]})
	r.Command, r.Tools = hostile, hostile
	var listings []kept.Listing
	var sources []kept.Source
	var timeline []kept.Dispatch
	for i := range 3 * len(hostile) { // enough for some to be stored compressed
		name := hostile[i%len(hostile)]
		kernel := name + strings.Repeat("_", i/len(hostile))
		r.Kernels = append(r.Kernels, results.Kernel{
			Name: kernel, Dispatches: 1, Waves: 1, Instructions: uint64(100 - i),
			Blocks:   []results.Block{{Address: 256, Instructions: 1, Executions: uint64(100 - i), File: name, Line: 1, Function: kernel}},
			Opcodes:  []results.Opcode{{Mnemonic: name, Unit: name, Executions: 1}},
			Accesses: []results.Access{{Site: results.Site{Address: 256, Mnemonic: name, File: name, Line: 1, Space: name, Kind: name}, Executions: 1, CacheLines: 9, FewestCacheLines: 1}},
			Traffic:  []results.Traffic{{Name: name}},
		})
		r.Errors = append(r.Errors, results.Error{Kind: name, Kernel: kernel, Access: name, File: name, Line: 1, Count: 1, Address: 256, Detail: name})
		r.Skipped = append(r.Skipped, results.Skipped{Kernel: name, Reason: name})
		r.MarkIncomplete(name)
		listings = append(listings, kept.Listing{Kernel: kernel, Files: []string{name},
			Blocks: []kept.Block{{Function: kernel, Instructions: []kept.Instruction{{Address: 256, Text: name, Line: 1}}}}})
		sources = append(sources, kept.Source{File: name, Text: name})
		timeline = append(timeline, kept.Dispatch{Kernel: kernel, Start: int64(1 + i), End: int64(2 + i)})
	}
	dir := store(t, r, listings, sources...)
	check(t, kept.Timeline.Write(results.FilesFolder(dir), timeline))
	return dir
}

func TestNamesStayTextInThePage(t *testing.T) {
	t.Parallel()
	b := newBrowser(t)
	b.open(export(t, named(t), "html", "page.html"))
	for _, where := range []string{"title", "header", "#incomplete", "#skipped", "#errors", "#kernels"} {
		contains(t, b.text(where), hostile...)
	}
	for i := range 3 * len(hostile) {
		b.eval(`location.hash = '#k%d'`, i)
		b.until(fmt.Sprint("document.body.dataset.kernel == ", i))
		for _, where := range []string{"#kernel h2", ".source .body", ".assembly .body", ".assembly .tag", ".access"} {
			contains(t, b.text(where), hostile[i%len(hostile)])
		}
	}
	same(t, "elements made of names", b.eval(`all('img, main script, header script, a[href]:not([href^="#"])').length`), "0")
}

func TestAnErrorLeadsToItsLine(t *testing.T) {
	t.Parallel()
	r := results.New(results.GPU{Target: "gfx908"})
	r.Errors = []results.Error{
		{Kind: "out-of-bounds", Kernel: "stopped", Access: "store", Bytes: 4, File: "/src/a.hip", Line: 2, Count: 1200, Address: 260, Detail: "8 bytes past the end"},
		{Kind: "fault", Count: 1},
	}
	listing := kept.Listing{Kernel: "stopped", CodeObject: "aa", Files: []string{"/src/a.hip"}, Blocks: []kept.Block{{Instructions: []kept.Instruction{
		{Address: 256, Text: "s_nop 0", Line: 1}, {Address: 260, Text: "global_store_dword v0, v1, s[0:1]", Line: 2}}}}}
	b := newBrowser(t)
	b.open(export(t, store(t, r, []kept.Listing{listing}, kept.Source{File: "/src/a.hip", Text: "fine\np[n] = 0;\n"}), "html", "page.html"))
	contains(t, b.text("#findings"), "Out-of-bounds store of 4 bytes at line 2 of a.hip, 1,200 times.", "8 bytes past the end")
	b.click(".source .row", "fine")
	b.click("#errors a", "a.hip:2")
	contains(t, b.text(".source .chosen"), "p[n] = 0;", "out-of-bounds")
	contains(t, b.text(".assembly .chosen"), "global_store_dword", "out-of-bounds")
}

func TestFoldersWithNothingButCountsGiveAPage(t *testing.T) {
	t.Parallel()
	b := newBrowser(t)
	for kernels, want := range map[string]string{
		``: "No kernel was recorded",
		`{"name": "plain", "dispatches": 1, "waves": 16, "instructions": 0, "blocks": []}`: "No tool measured this kernel",
		`{"name": "saxpy", "dispatches": 1, "waves": 16, "instructions": 144,
		  "blocks": [{"address": 4096, "instructions": 9, "executions": 16, "file": "saxpy.hip", "line": 4}]}`: "Line 4 of saxpy.hip is the hottest, with 100.0%",
	} {
		dir := t.TempDir()
		text := `{"version": 1, "gpu": {"target": "gfx908", "virtual": true}, "complete": true, "errors": [], "skipped": [], "kernels": [` + kernels + `]}`
		check(t, os.WriteFile(filepath.Join(dir, results.FileName), []byte(text), 0o666))
		b.open(export(t, dir, "html", "page.html"))
		contains(t, b.text("main"), want)
		export(t, dir, "parquet", "tables")
		refused(t, []string{"report", dir, "--format", "perfetto"}, "no timeline")
	}
}
