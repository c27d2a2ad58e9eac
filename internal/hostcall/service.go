package hostcall

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/names"
)

// MaxMessage is the most that a wave can send, write or print at once.
const MaxMessage = 64 << 20

// Service serves the messages of one tool's code in one dispatch.
type Service struct {
	// Library holds the probes, if there are any; Object and Kernel are the program's.
	Library, Object *codeobj.Object
	Kernel          string

	Output io.Writer
	Files  *Files
	// Warn hears why an open or a read failed. The wave is told that it did.
	Warn func(error)
	// Receive takes a record, or with an answer to fill, a question.
	Receive func(tag uint32, wave uint64, data, answer []byte)

	unfinished map[uint64]*unfinished // by wave
	formats    map[uint64]format      // by address in the library
	text       []byte
	values     []any
	shownName  string
}

// unfinished is what a wave has sent ahead of a message.
type unfinished struct {
	parts []byte
	texts []string
}

// The types of a format's values, in the order of wavegraft.h.
const (
	typeInt32 = iota + 1
	typeInt64
	typeUint32
	typeUint64
	typeReal
	typeConstantText
	typeSentText
	typeLocation
	typeKernelName
)

var errDamaged = errors.New("a message from the GPU is damaged; has a probe or the kernel written out of bounds?")

// Serve deals with one message. After an error the run cannot go on.
func (s *Service) Serve(slot *Slot) error {
	data := slot.Bytes()
	if slot.Kind == Record && len(s.unfinished) == 0 {
		s.Receive(slot.Tag, slot.Wave, data, nil)
		return nil
	}
	ahead := s.unfinished[slot.Wave]
	if ahead == nil {
		ahead = &unfinished{}
	}
	if len(ahead.parts) > 0 || slot.Kind == Part {
		if data = append(ahead.parts, data...); len(data) > MaxMessage {
			return fmt.Errorf("a wave of %s sent more than %d MiB at once", s.kernelName(), MaxMessage>>20)
		}
	}
	switch slot.Kind {
	case Part:
		ahead.parts = data
	case Text:
		ahead.parts, ahead.texts = nil, append(ahead.texts, string(data))
	default:
		delete(s.unfinished, slot.Wave)
		return s.serveWhole(slot, data, ahead.texts)
	}
	if s.unfinished == nil {
		s.unfinished = map[uint64]*unfinished{}
	}
	s.unfinished[slot.Wave] = ahead
	return nil
}

func (s *Service) serveWhole(slot *Slot, data []byte, texts []string) error {
	var answer []byte
	if slot.Kind.NeedsAnswer() {
		data, answer = bytes.Clone(data), slot.Data[:]
		clear(answer)
	}
	switch slot.Kind {
	case Record, Question:
		s.Receive(slot.Tag, slot.Wave, data, answer)
		return nil
	case Print, Open:
		if err := s.format(data, texts); err != nil {
			return err
		}
		return s.useText(slot, answer)
	case Write:
		return s.Files.Write(slot.Tag, data)
	case Read:
		const countSize = 8
		if len(data) < 4 {
			return errDamaged
		}
		n, err := s.Files.Read(slot.Tag, answer[countSize:][:min(binary.LittleEndian.Uint32(data), MaxData-countSize)])
		if err != nil {
			s.Warn(fmt.Errorf("a probe cannot read a file: %w", err))
			n = -1
		}
		binary.LittleEndian.PutUint64(answer, uint64(n))
		return nil
	case Close:
		return s.Files.Close(slot.Tag)
	}
	return errDamaged
}

func (s *Service) useText(slot *Slot, answer []byte) error {
	switch {
	case slot.Kind == Open:
		handle, err := s.Files.Open(string(s.text), Mode(slot.Tag))
		if err != nil {
			s.Warn(fmt.Errorf("a probe cannot open %q: %w", s.text, err))
		}
		binary.LittleEndian.PutUint32(answer, handle)
	case slot.Tag != 0:
		return s.Files.Write(slot.Tag, s.text)
	default:
		_, _ = s.Output.Write(s.text) // with standard error gone there is nobody to tell
	}
	return nil
}

// format leaves in s.text what a message says: a word of types, four bits each, then the format and its values.
func (s *Service) format(data []byte, texts []string) error {
	if len(data) < 16 || len(data)%8 != 0 {
		return errDamaged
	}
	types, first := binary.LittleEndian.Uint64(data), binary.LittleEndian.Uint64(data[8:])
	var f format
	if types&15 == typeConstantText {
		f = s.formats[first]
	}
	values := slices.Grow(s.values[:0], len(data)/8)[:len(data)/8-1]
	s.values = values
	for i := range values {
		if i > 0 || f == nil {
			if values[i] = s.value(types>>(4*i)&15, binary.LittleEndian.Uint64(data[8+8*i:]), &texts); values[i] == nil {
				return errDamaged
			}
		}
	}
	if f == nil {
		if f = parseFormat(fmt.Sprint(values[0])); types&15 == typeConstantText {
			if s.formats == nil {
				s.formats = map[uint64]format{}
			}
			s.formats[first] = f
		}
	}
	s.text = f.append(s.text[:0], values[1:])
	return nil
}

func (s *Service) value(is, bits uint64, texts *[]string) any {
	switch is {
	case typeInt32:
		return int32Value(bits)
	case typeInt64:
		return int64(bits)
	case typeUint32, typeUint64:
		return bits
	case typeReal:
		return math.Float64frombits(bits)
	case typeConstantText:
		return s.constantText(bits)
	case typeLocation:
		if line, ok := s.Object.UserLine(bits); ok {
			return fmt.Sprintf("%s:%d", names.Safe(line.File), line.Line)
		}
		return fmt.Sprintf("%#x", bits)
	case typeKernelName:
		return s.kernelName()
	case typeSentText:
		if len(*texts) > 0 {
			text := (*texts)[0]
			*texts = (*texts)[1:]
			return text
		}
	}
	return nil
}

func (s *Service) kernelName() string {
	if s.shownName == "" {
		s.shownName = names.Safe(names.Demangle(s.Kernel))
	}
	return s.shownName
}

func (s *Service) constantText(address uint64) any {
	if s.Library == nil {
		return nil
	}
	for _, segment := range s.Library.Segments() {
		if at := address - segment.Address; at < uint64(len(segment.Data)) {
			text, _, _ := bytes.Cut(segment.Data[at:], []byte{0})
			return string(text)
		}
	}
	return nil
}
