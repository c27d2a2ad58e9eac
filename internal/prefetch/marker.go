package prefetch

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	siteMarker  = "[ck_prefetch]"
	labelMarker = "[ck_label]"
	mnemonic    = "s_prefetch_inst_pc_rel"
)

// site is a [ck_prefetch] comment and the instruction after it.
type site struct {
	name       string
	markerLine int
	backward   bool
	lines      int64 // added to the target's

	index    int      // of the instruction among its function's statements
	operands operands // as the file has them
}

// label is a [ck_label] comment.
type label struct {
	name  string
	line  int
	index int // the target is the first instruction from this statement on
}

// operands is the state of a site: a prefetch, or the two no-ops that took its place.
type operands struct {
	nop            bool
	offset, length int64
}

func (p *parser) parseComment(comment string) error {
	if len(comment) < 3 || !strings.ContainsAny(comment, "[#") {
		return nil
	}
	text := strings.Trim(comment, ";/ \t\r\n")
	marker := strings.ToLower(text[:strings.IndexByte(text, ']')+1])
	switch {
	case text == "#ASMSTART" || text == "#ASMEND":
		p.inline = text == "#ASMSTART"
		return nil
	case marker != siteMarker && marker != labelMarker:
		return nil
	case p.current == nil || p.section != p.home:
		return p.errorf(p.line, "%s stands in no function", marker)
	}
	if err := p.parseMarker(marker, text[len(marker):]); err != nil {
		return p.errorf(p.line, "malformed %s: %w", marker, err)
	}
	return nil
}

var (
	spacedEquals = strings.NewReplacer(" = ", "=", " =", "=", "= ", "=")
	markerName   = regexp.MustCompile(`^\w+$`)
	markerKeys   = map[string][]string{siteMarker: {"name", "dir", "offset"}, labelMarker: {"name", "mode"}}
)

func (p *parser) parseMarker(marker, text string) error {
	values := map[string]string{"dir": "forward", "offset": "0", "mode": "0"}
	var given []string
	for _, field := range strings.Fields(spacedEquals.Replace(strings.Join(strings.Fields(text), " "))) {
		key, value, _ := strings.Cut(field, "=")
		if key = strings.ToLower(key); !slices.Contains(markerKeys[marker], key) || slices.Contains(given, key) {
			return fmt.Errorf("unexpected %q: it takes %s=, each once", field, strings.Join(markerKeys[marker], "=, "))
		}
		values[key], given = value, append(given, key)
	}
	name, direction, mode := values["name"], strings.ToLower(values["dir"]), values["mode"]
	lines, err := strconv.ParseInt(values["offset"], 10, 32)
	f := p.current
	switch {
	case !markerName.MatchString(name):
		return errors.New("it needs a name= of letters, digits and underscores")
	case direction != "forward" && direction != "backward":
		return fmt.Errorf("dir=%s is neither forward nor backward", values["dir"])
	case mode != "0" && mode != "1":
		return fmt.Errorf("mode=%s is neither 0 nor 1", mode)
	case errors.Is(err, strconv.ErrRange):
		return fmt.Errorf("offset=%s is out of range", values["offset"])
	case err != nil:
		return fmt.Errorf("offset=%s is not a whole number of lines", values["offset"])
	case marker == labelMarker && mode == "1" && f.blockStart > 0:
		f.labels = append(f.labels, label{name, p.line, f.blockStart})
	case marker == labelMarker:
		f.labels = append(f.labels, label{name, p.line, len(f.statements)})
	default:
		f.sites = append(f.sites, &site{name: name, markerLine: p.line, backward: direction == "backward", lines: lines, index: len(f.statements)})
		p.sites++
	}
	return nil
}

// nextInstruction returns the index of the first instruction from i on, or that past the last statement.
func (f *function) nextInstruction(i int) int {
	for i < len(f.statements) && f.statements[i].kind != instruction {
		i++
	}
	return i
}

var (
	prefetchText = regexp.MustCompile(`(?i)^` + mnemonic + `\s+([^\s,]+)\s*,\s*null\s*,\s*(\S+)$`)
	nopText      = regexp.MustCompile(`(?i)^s_nop\s+(0x)?0$`)
)

// readSites finds each marker's instruction and reads its operands.
func (s *source) readSites(f *function) error {
	text := func(i int) string {
		if i >= len(f.statements) {
			return ""
		}
		return f.statements[i].text
	}
	for i, site := range f.sites {
		site.index = f.nextInstruction(site.index)
		if i > 0 && f.sites[i-1].index == site.index {
			return s.errorf(f.sites[i-1].markerLine, "%s is not followed by %s, but by another marker", siteMarker, mnemonic)
		}
		if nopText.MatchString(text(site.index)) && nopText.MatchString(text(site.index+1)) {
			site.operands.nop = true
			continue
		}
		if word, _ := cutWord(text(site.index)); !strings.EqualFold(word, mnemonic) {
			return s.errorf(site.markerLine, "%s is not followed by %s", siteMarker, mnemonic)
		}
		var err error
		if site.operands, err = parseOperands(text(site.index)); err != nil {
			return s.errorf(int(f.statements[site.index].line), "%w", err)
		}
	}
	return nil
}

func parseOperands(text string) (o operands, err error) {
	match := prefetchText.FindStringSubmatch(text)
	if match != nil {
		if o.offset, err = strconv.ParseInt(match[1], 0, 64); err == nil {
			o.length, err = strconv.ParseInt(match[2], 0, 64)
		}
	}
	if match == nil || err != nil {
		return o, fmt.Errorf("expected %s OFFSET, null, LENGTH with plain numbers", mnemonic)
	}
	return o, o.checkRange()
}

func (o operands) checkRange() error {
	const offsetLimit, maxLength = 1 << 23, 31
	if o.offset < -offsetLimit || o.offset >= offsetLimit {
		return fmt.Errorf("the offset %d is out of range: it has 24 bits, with the sign", o.offset)
	}
	if o.length < 0 || o.length > maxLength {
		return fmt.Errorf("the length %d is out of range: it must be 0 to %d", o.length, maxLength)
	}
	return nil
}

// rewrite returns the file with new operands at some sites, given in file order.
// Every other byte stays, line ends too.
func (s *source) rewrite(decisions []decision) string {
	var out strings.Builder
	out.Grow(len(s.text) + 16*len(decisions))
	copied := 0
	replace := func(start, end int, text string) {
		out.WriteString(s.text[copied:start])
		out.WriteString(text)
		copied = end
	}
	for _, d := range decisions {
		st := d.function.statements[d.site.index]
		switch {
		case d.operands == d.site.operands:
		case d.operands.nop:
			before := s.text[strings.LastIndexByte(s.text[:st.start], '\n')+1 : st.start]
			indent := before[:len(before)-len(strings.TrimLeft(before, " \t"))]
			replace(st.start, st.start+len(st.text), "s_nop 0"+s.lineEnd(st.start)+indent+"s_nop 0")
		default:
			at := prefetchText.FindStringSubmatchIndex(st.text)
			replace(st.start+at[2], st.start+at[3], fmt.Sprintf("%#x", d.operands.offset))
			replace(st.start+at[4], st.start+at[5], fmt.Sprint(d.operands.length))
		}
	}
	out.WriteString(s.text[copied:])
	return out.String()
}

// lineEnd returns the end of the line before an offset; a marker stands there, so there is one.
func (s *source) lineEnd(offset int) string {
	if end := strings.LastIndexByte(s.text[:offset], '\n'); end > 0 && s.text[end-1] == '\r' {
		return "\r\n"
	}
	return "\n"
}
