// Package install tests wavegraft as users get it: packed, installed elsewhere, and completed by a shell.
package install

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/wavegraft/wavegraft/internal/testkit"
)

// The working tree goes into a repository of its own, so that what is not committed yet is tested too.
// One build serves the three ways to install: -trimpath and CGO_ENABLED are as `make dist` sets them.
const installEachWay = `
mkdir origin
tar -c -C "$SOURCE" --exclude=./.git --exclude=./build --exclude=./wavegraft . | tar -x --no-same-owner -C origin
git -C origin init -q
git -C origin add .
git -C origin -c user.name=test -c user.email=test@example.invalid -c commit.gpgsign=false commit -q -m test
git clone -q "file://$PWD/origin" checkout

GOBIN=$PWD/go/bin CGO_ENABLED=0 go install -C checkout -trimpath ./cmd/wavegraft
make -s -C checkout dist
dpkg-deb --extract checkout/build/dist/wavegraft_*_amd64.deb deb
dpkg-deb --control checkout/build/dist/wavegraft_*_amd64.deb control
(cd deb && md5sum --quiet --check ../control/md5sums)
mkdir tarball
tar -x -f checkout/build/dist/wavegraft-*-linux-amd64.tar.gz --strip-components=1 -C tarball
rm -rf origin checkout
chmod -R a+rX go
`

const mainJob = `
[ "$(id -u)" != 0 ]
wavegraft doctor --selftest
wavegraft run --tool blocks -- "$APP"
wavegraft report --format json | tr -d ' \n'
`

func TestInstalledCopiesRunWithoutTheCheckout(t *testing.T) {
	if !testkit.Full() {
		t.Skip("it builds the program again; make test-full runs it")
	}
	// The folders of t.TempDir are closed to other users.
	top := testkit.Must(os.MkdirTemp("", "wavegraft-install-"))
	t.Cleanup(func() { os.RemoveAll(top) })
	shell(t, top, nil, append(os.Environ(), "SOURCE="+testkit.Root(t), "APP="+testkit.Example(t, "saxpy")),
		`chmod 755 . && install -m 755 "$APP" app`+installEachWay)

	for _, prefix := range []string{"go", "deb/usr", "tarball"} {
		t.Run(prefix, func(t *testing.T) {
			prefix := filepath.Join(top, prefix)
			home := testkit.Must(os.MkdirTemp(top, "home-"))
			output := shell(t, home, ordinaryUser(t, home), []string{
				"HOME=" + home, "PATH=" + prefix + "/bin:/usr/bin:/bin", "APP=" + top + "/app",
			}, mainJob)
			// 1,000 work-items in groups of 256 are 16 waves.
			for _, want := range []string{"1000 of 1000 values are right", `"complete":true`, `"dispatches":1,"waves":16,`} {
				if !strings.Contains(output, want) {
					t.Errorf("the output lacks %s:\n%s", want, output)
				}
			}
			if filepath.Base(prefix) != "go" {
				checkPacked(t, prefix)
			}
		})
	}
}

func checkPacked(t *testing.T, prefix string) {
	program := testkit.Must(elf.Open(filepath.Join(prefix, "bin", "wavegraft")))
	defer program.Close()
	if slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		t.Error("the program is not static")
	}
	for file, want := range map[string]string{
		"include/wavegraft.h":                            "WAVEGRAFT_PROBE",
		"share/bash-completion/completions/wavegraft":    "__start_wavegraft",
		"share/zsh/vendor-completions/_wavegraft":        "#compdef wavegraft",
		"share/fish/vendor_completions.d/wavegraft.fish": "complete -c wavegraft",
		"share/wavegraft/WavegraftPrefetch.cmake":        "wavegraft_patch_prefetches",
		"share/doc/wavegraft/copyright":                  "github.com/spf13/cobra",
		"share/doc/wavegraft/examples/saxpy.hip":         "__global__",
	} {
		if text, err := os.ReadFile(filepath.Join(prefix, file)); !strings.Contains(string(text), want) {
			t.Errorf("%s lacks %q (%v)", file, want, err)
		}
	}
}

// ordinaryUser gives home to a user who is not root, and returns that user; nil stands for the present one.
func ordinaryUser(t *testing.T, home string) *syscall.Credential {
	const nobody = 65534
	if os.Getuid() != 0 {
		return nil
	}
	if err := os.Chown(home, nobody, nobody); err != nil {
		t.Fatal(err)
	}
	return &syscall.Credential{Uid: nobody, Gid: nobody}
}

func shell(t *testing.T, dir string, user *syscall.Credential, env []string, script string) string {
	t.Helper()
	bash := exec.CommandContext(t.Context(), "bash", "-euxo", "pipefail", "-c", script)
	bash.Dir, bash.Env, bash.SysProcAttr = dir, env, &syscall.SysProcAttr{Credential: user}
	output, err := bash.CombinedOutput()
	if err != nil {
		t.Fatalf("%v:\n%s", err, output)
	}
	return string(output)
}
