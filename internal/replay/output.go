package replay

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/wavegraft/wavegraft/internal/dump"
	"github.com/wavegraft/wavegraft/results"
)

const debugFile = "dbg.bin"

// isSaved reports whether a replay writes a file of this name.
func isSaved(name string) bool {
	return name == debugFile || strings.HasPrefix(name, "alloc-") && strings.HasSuffix(name, ".bin")
}

// adoptForResults makes a results folder of one that holds only what an earlier replay saved.
func adoptForResults(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil || len(entries) == 0 || slices.ContainsFunc(entries, func(e os.DirEntry) bool { return !isSaved(e.Name()) }) {
		return err
	}
	empty := results.New(results.GPU{})
	empty.MarkIncomplete("the replay has not started")
	return empty.Write(dir)
}

// checkOutput refuses a folder in which the saved files would replace the dump's.
func checkOutput(d *dump.Dump, out string) error {
	info, err := os.Stat(out)
	if err != nil {
		return nil // it is made later, which reports what is wrong with it
	}
	if !info.IsDir() {
		return fmt.Errorf("%s is not a folder", out)
	}
	homes := map[string]bool{d.Dir: true, d.Path(dump.AfterFolder): d.Captured}
	for _, r := range d.Regions {
		if file := d.Path(r.File()); isLink(file) {
			linked, _ := filepath.EvalSymlinks(file) // Open has found it
			homes[filepath.Dir(linked)] = true
		}
	}
	for home, inUse := range homes {
		if other, err := os.Stat(home); inUse && err == nil && os.SameFile(info, other) {
			return fmt.Errorf("%s holds the dump's own files, which the results would replace: choose another folder", out)
		}
	}
	return nil
}

func isLink(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode()&os.ModeSymlink != 0
}

// save writes every allocation, and the variable that was asked for.
func (m *image) save() error {
	for _, p := range m.pieces {
		if !p.region.Globals {
			if err := m.savePiece(p, p.region.File()); err != nil {
				return err
			}
		}
	}
	if m.DebugGlobal == "" {
		return nil
	}
	s, found := variable(m.code.Object, m.DebugGlobal)
	if !found {
		m.say("warning: the code has no variable %q, so %s is not written", m.DebugGlobal, debugFile)
		return nil
	}
	return m.savePiece(&piece{name: m.DebugGlobal, size: s.Size, address: m.base + s.Value}, debugFile)
}

// savePiece renames the file into place, but does not wait for the disk: it can be made again.
func (m *image) savePiece(p *piece, name string) error {
	path := filepath.Join(m.Output, name)
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(m.Output), renameio.WithPermissions(0o666))
	if err != nil {
		return fmt.Errorf("saving %s: %w", path, err)
	}
	err = errors.Join(m.each(p, func(_ uint64, chunk []byte) error {
		_, err := file.Write(chunk)
		return err
	}), file.Close())
	if err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		_ = os.Remove(file.Name())
		return fmt.Errorf("saving %s: %w", path, err)
	}
	return nil
}
