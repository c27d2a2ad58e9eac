package reports

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"syscall"
	"testing"

	"github.com/wavegraft/wavegraft/internal/kept"
	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/results"
	"github.com/wavegraft/wavegraft/results/trace"
)

// BenchmarkOpenPage opens the page of 1,000 kernels: those of a real rocSPARSE run, under new names.
// The time runs from the navigation until a kernel's code has been painted.
func BenchmarkOpenPage(b *testing.B) {
	stored := testkit.Must(results.Open(recorded(b, "gfx908", "divergence opcodes memtrace", program(b, "rocsparse_spmv")...)))
	original := make(map[string]kept.Listing)
	check(b, kept.Listings.Read(stored.Parts[0], func(l *kept.Listing) error { original[l.Kernel] = *l; return nil }))
	few := slices.Clone(stored.Kernels[:5])
	var listings []kept.Listing
	stored.Kernels = nil
	for i := range 1000 {
		k := few[i%len(few)]
		listing := original[k.Name]
		k.Name += fmt.Sprint(".", i)
		listing.Kernel = k.Name
		stored.Kernels, listings = append(stored.Kernels, k), append(listings, listing)
	}
	page, tab := export(b, store(b, stored.Results, listings), "html", "page.html"), newBrowser(b)
	tab.call("Performance.enable", object{"timeDomain": "threadTicks"})
	for b.Loop() {
		tab.open(page)
	}
	same(b, "kernels", tab.eval(`all('#kernels tbody tr').length`), "1000")
	for _, metric := range tab.call("Performance.getMetrics", nil)["metrics"].([]any) {
		if m := metric.(object); m["name"] == "TaskDuration" {
			b.ReportMetric(m["value"].(float64), "main-thread-cpu-s")
		}
	}
	b.ReportMetric(float64(testkit.Must(os.Stat(page)).Size())/(1<<20), "page-MiB")
}

// traced returns a folder whose trace has so many rows of so many lanes, at random addresses.
func traced(t testing.TB, rows, lanes int) string {
	r := results.New(results.GPU{Target: "gfx908"})
	r.Kernels = []results.Kernel{{Name: "gather", Dispatches: 1, Waves: uint64(rows)}}
	dir := store(t, r, nil)
	file := testkit.Must(os.Create(filepath.Join(results.FilesFolder(dir), trace.FileName)))
	defer file.Close()
	buffer := bufio.NewWriter(file)
	w, random := trace.NewWriter(buffer), rand.New(rand.NewPCG(1, 2))
	sites := w.Define(trace.Kernel{Name: "gather", Lanes: 64}, []results.Site{{Address: 256, File: "a.hip", Line: 1, Space: "global", Kind: "load", LaneBytes: 4}})
	row := trace.Row{Dispatch: &trace.Dispatch{Kernel: "gather"}, Location: &sites[0], Active: 1<<lanes - 1, Addresses: make([]uint64, 64)}
	w.Begin(row.Dispatch)
	for i := range uint64(rows) {
		row.Wave, row.Time = i, 3*i
		for lane := range lanes {
			row.Addresses[lane] = 1<<40 + 4*random.Uint64N(1<<28)
		}
		w.Write(&row)
	}
	w.End(row.Dispatch)
	check(t, w.Close())
	check(t, buffer.Flush())
	return dir
}

// BenchmarkLargeTrace reports on 100 million accesses, counted by lane and counted by wave.
func BenchmarkLargeTrace(b *testing.B) {
	const accesses = 100_000_000
	for _, lanes := range []int{64, 1} {
		b.Run(fmt.Sprint("lanes=", lanes), func(b *testing.B) {
			dir := traced(b, accesses/lanes, lanes)
			for _, format := range []string{"parquet", "csv", "html"} {
				b.Run(format, func(b *testing.B) {
					out := os.DevNull
					if format == "parquet" {
						out = filepath.Join(b.TempDir(), "tables")
					}
					// A child's peak starts from its parent's.
					debug.FreeOSMemory()
					check(b, os.WriteFile("/proc/self/clear_refs", []byte("5"), 0))
					var state *os.ProcessState
					for b.Loop() {
						state = succeed(b, testkit.Wavegraft(b), "report", dir, "--format", format, "-o", out).state
					}
					b.ReportMetric(float64(state.SysUsage().(*syscall.Rusage).Maxrss)/1024, "max-rss-MiB")
					b.ReportMetric((state.UserTime() + state.SystemTime()).Seconds(), "cpu-s")
					if format == "parquet" {
						same(b, "accesses", query(b, out, `select sum(bit_count(active)) from '$/trace/*.parquet'`), strconv.Itoa(accesses))
					}
				})
			}
		})
	}
}
