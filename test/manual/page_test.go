package manual

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
)

// block is a fenced block of a page, with what the comments above it say. docs/testing.md lists those.
type block struct {
	line           int
	language, text string

	notRun, file, status string
	before               []string
}

var directive = regexp.MustCompile(`^<!-- *(not run:|file:|before:|exits) +(.*\S) *-->$`)

func blocksOf(page string) (blocks []block) {
	var next block
	var indent string
	number, inside := 0, false
	for line := range strings.Lines(page) {
		number++
		trimmed := strings.TrimSpace(line)
		language, isFence := strings.CutPrefix(trimmed, "```")
		switch match := directive.FindStringSubmatch(trimmed); {
		case isFence && inside:
			blocks, next, inside = append(blocks, next), block{}, false
		case isFence:
			next.line, next.language, indent, inside = number, language, line[:strings.IndexByte(line, '`')], true
		case inside:
			next.text += strings.TrimPrefix(line, indent)
		case match != nil:
			next.note(match[1], match[2])
		}
	}
	return blocks
}

func (b *block) note(key, value string) {
	switch key {
	case "not run:":
		b.notRun = value
	case "file:":
		b.file = value
	case "before:":
		b.before = append(b.before, value)
	case "exits":
		b.status = value
	}
}

// commands returns what a reader would type, with continued lines joined.
func (b *block) commands() (commands []string) {
	if b.notRun != "" || b.file != "" {
		return nil
	}
	for line := range strings.Lines(strings.ReplaceAll(b.text, "\\\n", "")) {
		typed, prompted := strings.CutPrefix(line, "$ ")
		if b.language == "console" && prompted || b.language == "sh" || b.language == "bash" {
			commands = append(commands, strings.TrimSuffix(typed, "\n"))
		}
	}
	return commands
}

// script returns a shell script that does what the blocks say, and fails at the first command that does.
func script(blocks []block) string {
	var s strings.Builder
	for _, b := range blocks {
		for _, line := range b.before {
			fmt.Fprintln(&s, line)
		}
		if b.file != "" {
			fmt.Fprintf(&s, "mkdir -p \"$(dirname '%[1]s')\"\ncat >'%[1]s' <<'END OF BLOCK'\n%sEND OF BLOCK\n", b.file, b.text)
		}
		commands := b.commands()
		for i, command := range commands {
			switch {
			case i == len(commands)-1 && b.status != "":
				fmt.Fprintf(&s, "status=0\n{ %s\n} || status=$?\n[ $status = %s ]\n", command, b.status)
			case strings.Contains(command, " && ") && !strings.Contains(b.text, "<<"):
				// bash -e overlooks a failure before an &&.
				fmt.Fprintf(&s, "{ %s\n} || exit\n", command)
			default:
				fmt.Fprintln(&s, command)
			}
		}
	}
	return s.String()
}

func TestAWrongCommandFailsItsPage(t *testing.T) {
	t.Parallel()
	for page, passes := range map[string]bool{
		"```sh\nfalse\ntrue\n```":                                           false,
		"```sh\nfalse && true\ntrue\n```":                                   false,
		"```sh\nfalse | cat\n```":                                           false,
		"```console\n$ true\nfalse\n```":                                    true,
		"```console\n$ test a \\\n  = b\n```":                               false,
		"<!-- not run: it fails -->\n```sh\nfalse\n```":                     true,
		"<!-- not run: it fails -->\n```sh\nfalse\n```\n```sh\nfalse\n```":  false,
		"<!-- exits 1 -->\n```sh\nfalse # as it should\n```":                true,
		"<!-- exits 1 -->\n```sh\ntrue\n```":                                false,
		"<!-- before: touch a -->\n```sh\nrm a\n```":                        true,
		"<!-- file: d/a.c -->\n```c\n$x\n```\n```sh\ngrep -F '$x' d/*\n```": true,
	} {
		if output, err := runScript(t, t.TempDir(), script(blocksOf(page))); (err == nil) != passes {
			t.Errorf("%q: %v\n%s", page, err, output)
		}
	}
}
