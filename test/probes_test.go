package test

import (
	"encoding/binary"
	"encoding/csv"
	"encoding/hex"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/results"
)

// A compiled probe counts the blocks that each wave enters, which the tool blocks derives by other means.
func TestProbesCountBlocksAndChangeNothing(t *testing.T) {
	probe := testkit.Must(filepath.Abs("testdata/count_blocks.hip"))
	for _, program := range testkit.Programs(t) {
		for _, chain := range program.Toolchains() {
			hard := slices.Contains(alwaysStressed, program.Name) && chain.Level != "O0"
			if !chain.HasRuntime() || !hard && (!testkit.Full() || chain != testkit.Plain || strings.HasSuffix(program.Name, "_full")) {
				continue
			}
			t.Run(program.Name+"/"+chain.String(), func(t *testing.T) {
				t.Parallel()
				command, out := program.Build(t, chain), t.TempDir()
				plain, filter := withoutSeeding(run(t, chain.Target, "", command))
				stdout, _ := wavegraft(t, slices.Concat([]string{"run", "--gpu", chain.Target, "--timeout", "4m", "-o", out,
					"--tool", "blocks", "--tool", probe}, filter, []string{"--"}, command)...)
				r := readReport(t, out)
				for _, skipped := range r.Skipped {
					if program.Name != "cooperative" || !strings.Contains(skipped.Reason, "must keep its occupancy") {
						t.Errorf("skipped %+v", skipped)
					}
				}
				if stdout != plain.stdout || !r.Complete || len(r.Kernels)+len(r.Skipped) != len(plain.stats) {
					t.Fatalf("complete %v, skipped %+v; it printed:\n%s", r.Complete, r.Skipped, stdout)
				}
				var want, got [2]uint64
				for _, kernel := range r.Kernels {
					want[0] += kernel.Waves
					for _, block := range kernel.Blocks {
						want[1] += block.Executions
					}
				}
				text := testkit.Must(os.ReadFile(filepath.Join(results.FilesFolder(out), "count_blocks.records.csv")))
				for _, row := range testkit.Must(csv.NewReader(strings.NewReader(string(text))).ReadAll())[1:] {
					got = [2]uint64{got[0] + 1, got[1] + binary.LittleEndian.Uint64(testkit.Must(hex.DecodeString(row[3][2:])))}
				}
				if got != want {
					t.Errorf("the probe counted %d waves and blocks, and the tool %d", got, want)
				}
			})
		}
	}
}
