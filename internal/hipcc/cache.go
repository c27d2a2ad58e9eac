package hipcc

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/google/renameio/v2/maybe"
	"github.com/vmihailenco/msgpack/v5"
)

// entry is a cached result. It holds while the files that the source included are unchanged.
type entry struct {
	Image    []byte
	Includes map[string][sha256.Size]byte
}

// cachePath returns "" for a user who has no cache folder.
func cachePath(key ...any) string {
	dir, err := os.UserCacheDir()
	if err != nil {
		return ""
	}
	return filepath.Join(dir, "wavegraft", fmt.Sprintf("hip-%.12x", sha256.Sum256(fmt.Appendf(nil, "%q", key))))
}

func digest(path string) [sha256.Size]byte {
	text, _ := os.ReadFile(path) // a file that has gone differs from what it was
	return sha256.Sum256(text)
}

func lookUp(path string) ([]byte, bool) {
	var e entry
	if stored, err := os.ReadFile(path); err != nil || msgpack.Unmarshal(stored, &e) != nil {
		return nil, false
	}
	for include, was := range e.Includes {
		if digest(include) != was {
			return nil, false
		}
	}
	return e.Image, true
}

var (
	prerequisite = regexp.MustCompile(`(\\[ #]|[^\s])+`)
	unescaper    = strings.NewReplacer(`\ `, " ", `\#`, "#", "$$", "$")
)

// store keeps an image, given the rule for make that the compiler wrote. A cache that fails only costs time.
func store(path string, image []byte, rule string) {
	e := entry{image, map[string][sha256.Size]byte{}}
	for _, word := range prerequisite.FindAllString(rule, -1) {
		if include := unescaper.Replace(word); filepath.IsAbs(include) { // the others are wavegraft's own
			e.Includes[include] = digest(include)
		}
	}
	if packed, err := msgpack.Marshal(e); err == nil && path != "" && os.MkdirAll(filepath.Dir(path), 0o700) == nil {
		_ = maybe.WriteFile(path, packed, 0o600)
	}
}
