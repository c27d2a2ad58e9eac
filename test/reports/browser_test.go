package reports

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/wavegraft/wavegraft/internal/testkit"
)

// browser is a tab of headless Chromium, driven through the DevTools protocol on a pair of pipes.
// An exception, a message in the console, a dialog or a request to the network fails the test.
type browser struct {
	t       testing.TB
	to      *os.File
	from    *bufio.Reader
	session string
	calls   int
}

type object = map[string]any

func newBrowser(t testing.TB) *browser {
	commands, to, err := os.Pipe()
	check(t, err)
	from, answers, err := os.Pipe()
	check(t, err)
	cmd := exec.Command(testkit.Tool(t, "chromium-headless-shell"), "--remote-debugging-pipe", "--no-sandbox", "--disable-gpu",
		"--disable-dev-shm-usage", "--disable-lcd-text", "--window-size=1500,1000", "--user-data-dir="+t.TempDir())
	cmd.ExtraFiles, cmd.SysProcAttr = []*os.File{commands, answers}, &syscall.SysProcAttr{Setpgid: true}
	check(t, cmd.Start())
	commands.Close()
	answers.Close()
	t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_ = cmd.Wait()
		to.Close()
		from.Close()
	})
	check(t, from.SetReadDeadline(time.Now().Add(5*time.Minute)))
	b := &browser{t: t, to: to, from: bufio.NewReader(from)}
	tab := b.call("Target.createTarget", object{"url": "about:blank"})
	b.session = b.call("Target.attachToTarget", object{"targetId": tab["targetId"], "flatten": true})["sessionId"].(string)
	for _, domain := range []string{"Page", "Runtime", "Log", "Network"} {
		b.call(domain+".enable", nil)
	}
	return b
}

type message struct {
	ID      int    `json:"id,omitempty"`
	Session string `json:"sessionId,omitempty"`
	Method  string `json:"method,omitempty"`
	Params  object `json:"params,omitempty"`
	Result  object `json:"result,omitempty"`
	Error   object `json:"error,omitempty"`
}

func (b *browser) call(method string, params object) object {
	b.t.Helper()
	b.calls++
	testkit.Must(b.to.Write(append(testkit.Must(json.Marshal(message{ID: b.calls, Session: b.session, Method: method, Params: params})), 0)))
	answer := b.await(func(m message) bool { return m.ID == b.calls })
	if answer.Error != nil || answer.Result["exceptionDetails"] != nil {
		b.t.Fatalf("%s %v: %v %v", method, params, answer.Error, answer.Result)
	}
	return answer.Result
}

func (b *browser) await(wanted func(message) bool) message {
	b.t.Helper()
	for {
		text, err := b.from.ReadString(0)
		check(b.t, err)
		m := decode[message](b.t, strings.TrimSuffix(text, "\x00"))
		switch m.Method {
		case "Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded", "Page.javascriptDialogOpening":
			b.t.Fatalf("%s: %v", m.Method, m.Params)
		case "Network.requestWillBeSent":
			if url := m.Params["request"].(object)["url"].(string); m.Params["type"] != "Document" && !strings.HasPrefix(url, "data:") {
				b.t.Fatalf("the page asks for %s", url)
			}
		}
		if wanted(m) {
			return m
		}
	}
}

// open returns when the page has loaded and shows a kernel, if it has any.
func (b *browser) open(path string) {
	b.t.Helper()
	b.call("Page.navigate", object{"url": "file://" + path})
	b.await(func(m message) bool { return m.Method == "Page.loadEventFired" })
	b.until(`document.body.dataset.kernel || !document.getElementById('kernel')`)
}

// eval returns the value of an expression as text. In it, all(selector) lists elements, and
// find(selector, text) is the first that holds the text.
func (b *browser) eval(format string, args ...any) string {
	b.t.Helper()
	const helpers = `const all = s => [...document.querySelectorAll(s)], find = (s, text = '') => all(s).find(e => e.textContent.includes(text));`
	script := fmt.Sprintf(`(async () => { %s return String(await (%s)) })()`, helpers, fmt.Sprintf(format, args...))
	return b.call("Runtime.evaluate", object{"expression": script, "awaitPromise": true})["result"].(object)["value"].(string)
}

// until waits for a condition, and for the paint that follows.
func (b *browser) until(condition string) {
	b.t.Helper()
	b.eval(`new Promise((done, fail) => {
		setTimeout(() => fail(new Error('timed out')), 60000);
		const poll = () => requestAnimationFrame((%s) ? () => setTimeout(done) : poll);
		poll();
	})`, condition)
}

func (b *browser) text(selector string) string {
	b.t.Helper()
	return b.eval(`all(%q).map(e => e.textContent).join('\n')`, selector)
}

// click presses the mouse on the first element that holds text.
func (b *browser) click(selector, text string) {
	b.t.Helper()
	b.eval(`find(%q, %q).scrollIntoView({block: 'center', inline: 'start'})`, selector, text)
	b.until("true")
	at := decode[[2]float64](b.t, b.eval(`(r => JSON.stringify([r.x + Math.min(r.width / 2, 60), r.y + r.height / 2]))(find(%q, %q).getBoundingClientRect())`, selector, text))
	for _, kind := range []string{"mousePressed", "mouseReleased"} {
		b.call("Input.dispatchMouseEvent", object{"type": kind, "x": at[0], "y": at[1], "button": "left", "clickCount": 1})
	}
	b.until("true")
}

func (b *browser) enter(selector, text string) {
	b.t.Helper()
	b.eval(`(e => { e.focus(); e.select() })(find(%q))`, selector)
	b.call("Input.insertText", object{"text": text})
}

// showKernel chooses the first whose row holds text.
func (b *browser) showKernel(text string) {
	b.t.Helper()
	number := b.eval(`find('#kernels td.name a', %q).hash.slice(2)`, text)
	b.click("#kernels td.name", text)
	b.until("document.body.dataset.kernel == " + number)
}
