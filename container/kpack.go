package container

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// The ways in which a kpack archive stores its objects.
const (
	kpackPlain = "none"
	kpackZstd  = "zstd-per-kernel"
)

// kpack is an archive in which recent ROCm libraries keep their GPU code.
type kpack struct {
	at      region
	table   kpackTable
	encoded []byte   // the table as stored, with the keys that are not ours to know
	blobs   []region // by ordinal, compressed or not
	objects []kpackObject
}

type kpackHeader struct {
	Magic, Version uint32
	TableOffset    uint64
}

type kpackTable struct {
	Scheme     string                         `msgpack:"compression_scheme"`
	Contents   map[string]map[string]kpackRow `msgpack:"toc"` // by key, then by target
	Blobs      []kpackBlob                    `msgpack:"blobs"`
	ZstdOffset uint64                         `msgpack:"zstd_offset"`
}

type kpackRow struct {
	Ordinal uint64 `msgpack:"ordinal"`
	Size    uint64 `msgpack:"original_size"`
}

type kpackBlob struct {
	Offset uint64 `msgpack:"offset"`
	Size   uint64 `msgpack:"size"`
}

// kpackObject is the code of one translation unit for one target. Its key is the name of the
// library, "#" and the number of the unit.
type kpackObject struct {
	key, label string
	kpackRow
	entry *Entry
}

func (r *reader) readKpack(whole region) part {
	k := r.parseKpack(whole, func(string) bool { return true })
	if k == nil {
		return nil
	}
	r.addKpackObjects(k.objects)
	return k
}

// parseKpack describes the objects whose keys are wanted. It returns nil after damage to the table.
func (r *reader) parseKpack(whole region, wanted func(key string) bool) *kpack {
	k := &kpack{at: whole}
	if err := k.readTable(); err != nil {
		r.damage(whole, err)
		return nil
	}
	for _, key := range slices.Sorted(maps.Keys(k.table.Contents)) {
		if !wanted(key) {
			continue
		}
		for _, label := range slices.Sorted(maps.Keys(k.table.Contents[key])) {
			object := kpackObject{key: key, label: label, kpackRow: k.table.Contents[key][label]}
			var err error
			if object.entry, err = r.kpackEntry(k, object); err != nil {
				r.damage(whole, fmt.Errorf("kpack object %q for %q: %w", key, label, err))
				continue
			}
			k.objects = append(k.objects, object)
		}
	}
	slices.SortStableFunc(k.objects, func(a, b kpackObject) int { return cmp.Compare(a.Ordinal, b.Ordinal) })
	return k
}

func (k *kpack) readTable() (err error) {
	var header kpackHeader
	if err := k.at.decode("the kpack header", 0, &header); err != nil {
		return err
	}
	if header.Version != 1 {
		return fmt.Errorf("kpack version %d is not supported", header.Version)
	}
	size := max(1, uint64(k.at.size)-min(header.TableOffset, uint64(k.at.size)))
	if k.encoded, err = k.at.read("the kpack table", header.TableOffset, size); err != nil {
		return err
	}
	if err := unmarshal(k.encoded, &k.table); err != nil {
		return fmt.Errorf("the kpack table: %w", err)
	}
	switch k.table.Scheme {
	case kpackPlain, "":
		for _, blob := range k.table.Blobs {
			// One that lies outside the file stays empty, and is reported for its object.
			data, _ := k.at.slice("a blob", blob.Offset, blob.Size)
			k.blobs = append(k.blobs, data)
		}
		return nil
	case kpackZstd:
		return k.findFrames()
	}
	return fmt.Errorf("kpack compression %q is not supported", k.table.Scheme)
}

// findFrames reads a count, then so many frames, each after its length.
func (k *kpack) findFrames() error {
	var count, size uint32
	if err := k.at.decode("the kpack's frame count", k.table.ZstdOffset, &count); err != nil {
		return err
	}
	// Every frame has a row in the table, which takes more than a byte.
	if int(count) > len(k.encoded) {
		return fmt.Errorf("the kpack claims %d frames, more than its table can name", count)
	}
	for at := k.table.ZstdOffset + 4; len(k.blobs) < int(count); at += 4 + uint64(size) {
		if k.at.decode("a frame's size", at, &size) != nil {
			break
		}
		frame, _ := k.at.slice("a frame", at+4, uint64(size))
		k.blobs = append(k.blobs, frame)
	}
	return nil
}

func (r *reader) kpackEntry(k *kpack, object kpackObject) (*Entry, error) {
	if object.Ordinal >= uint64(len(k.blobs)) || k.blobs[object.Ordinal].size == 0 {
		return nil, errors.New("its bytes are not in the file")
	}
	data := k.blobs[object.Ordinal]
	var z *inflated
	if k.table.Scheme == kpackZstd {
		z = &inflated{packed: data, method: methodZstd, size: int64(min(object.Size, maxInflatedBundle)), streams: &r.file.streams}
		data = region{source: z, size: z.size}
	}
	e, err := r.newEntry(data, object.label)
	if err != nil {
		return nil, err
	}
	if e.Member = object.key; z != nil && !r.file.survey {
		_, err = z.finish()
	}
	return e, err
}

func (r *reader) addKpackObjects(objects []kpackObject) {
	bundles := make(map[string]int)
	for _, object := range objects {
		if bundles[object.key] == 0 {
			r.file.groups++
			bundles[object.key] = r.file.groups
		}
		object.entry.Bundle = bundles[object.key]
		r.add(object.entry)
	}
}

// kpackRef is what a library keeps in place of its GPU code.
type kpackRef struct {
	Name  string   `msgpack:"kernel_name"`
	Paths []string `msgpack:"kpack_search_paths"`
}

// followKpackRef adds a library's code from its archives: by translation unit, then by archive.
func (r *reader) followKpackRef(at region) {
	var ref kpackRef
	data, err := at.read("the kpack reference", 0, uint64(at.size))
	if err == nil {
		err = unmarshal(data, &ref)
	}
	if err != nil {
		r.damage(at, fmt.Errorf("the kpack reference: %w", err))
		return
	}
	var objects []kpackObject
	for _, path := range ref.archives(r.path) {
		archive := newReader(r.file, path, path)
		err := visit(path, func(whole region) {
			if k := archive.parseKpack(whole, func(key string) bool { return ref.unitOf(key) >= 0 }); k != nil {
				objects = append(objects, k.objects...)
			}
		})
		if err != nil {
			r.damage(at, err)
		}
	}
	if len(objects) == 0 {
		r.damage(at, fmt.Errorf("its GPU code is kept in kpack archives, and none at %q holds it: install them, or set ROCM_KPACK_PATH", ref.Paths))
	}
	slices.SortStableFunc(objects, func(a, b kpackObject) int { return ref.unitOf(a.key) - ref.unitOf(b.key) })
	seen := make(map[[2]string]bool)
	objects = slices.DeleteFunc(objects, func(object kpackObject) bool {
		object.entry.File = r.name
		repeated := seen[[2]string{object.key, object.label}]
		seen[[2]string{object.key, object.label}] = true
		return repeated
	})
	r.addKpackObjects(objects)
}

// unitOf returns the number of the translation unit that a key names, or -1 if it is another library's.
func (ref *kpackRef) unitOf(key string) int {
	if key == ref.Name {
		return 0
	}
	digits, ours := strings.CutPrefix(key, ref.Name+"#")
	if n, err := strconv.Atoi(digits); ours && err == nil {
		return n
	}
	return -1
}

// archives returns the files in which the runtime would look for the library's code, on any GPU.
func (ref *kpackRef) archives(library string) []string {
	if library == "" {
		return nil
	}
	if resolved, err := filepath.EvalSymlinks(library); err == nil {
		library = resolved
	}
	patterns := filepath.SplitList(os.Getenv("ROCM_KPACK_PATH"))
	if len(patterns) == 0 {
		patterns = filepath.SplitList(os.Getenv("ROCM_KPACK_PATH_PREFIX"))
		for _, path := range ref.Paths[:min(len(ref.Paths), maxKpackPaths)] {
			if !filepath.IsAbs(path) {
				path = filepath.Join(filepath.Dir(library), path)
			}
			patterns = append(patterns, path)
		}
	}
	var paths []string
	for _, pattern := range patterns {
		matches, _ := filepath.Glob(kpackPattern.Replace(pattern))
		for _, path := range matches {
			if !slices.Contains(paths, path) {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

const maxKpackPaths = 256

// kpackPattern turns a search path into a pattern in which only the target is free.
var kpackPattern = strings.NewReplacer("@GFXARCH@", "gfx*", "*", "[*]", "?", "[?]", "[", "[[]")

// unmarshal decodes MessagePack whose lengths and depth it has checked first: the library
// allocates on the word of a length, and recurses without a limit.
func unmarshal(data []byte, into any) error {
	if err := checkValue(msgpack.NewDecoder(bytes.NewReader(data)), 0); err != nil {
		return fmt.Errorf("bad MessagePack: %w", err)
	}
	return msgpack.Unmarshal(data, into)
}

func checkValue(d *msgpack.Decoder, depth int) error {
	const maxDepth = 16
	code, err := d.PeekCode()
	var count int
	switch {
	case err != nil:
		return err
	case depth > maxDepth:
		return errors.New("it is nested too deeply")
	case msgpcode.IsFixedMap(code) || code == msgpcode.Map16 || code == msgpcode.Map32:
		count, err = d.DecodeMapLen()
		count *= 2
	case msgpcode.IsFixedArray(code) || code == msgpcode.Array16 || code == msgpcode.Array32:
		count, err = d.DecodeArrayLen()
	default:
		return d.Skip()
	}
	for ; err == nil && count > 0; count-- {
		err = checkValue(d, depth+1)
	}
	return err
}
