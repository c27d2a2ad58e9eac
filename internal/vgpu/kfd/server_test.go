package kfd

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/target"
)

// connect starts a driver for a user, greets it as this process, and returns the connection if it answers.
func connect(t *testing.T, user int) (*net.UnixConn, error) {
	dir := filepath.Join(t.TempDir(), "driver")
	d := testkit.Must(startFor(user, Config{Target: testkit.Must(Resolve(testkit.Must(target.Parse("gfx908")))), GPUs: 1, Dir: dir}))
	memory, _ := ownMemory(t, pageSize)
	folder := testkit.Must(os.Open(dir))
	defer folder.Close()
	conn := testkit.Must(net.DialUnix("unixpacket", nil, &net.UnixAddr{Name: fmt.Sprintf("/proc/self/fd/%d/socket", folder.Fd())}))
	t.Cleanup(func() {
		conn.Close()
		if err := d.Close(); err != nil {
			t.Error(err)
		}
	})
	if mode := testkit.Must(folder.Stat()).Mode().Perm(); mode != 0o700 {
		t.Errorf("the driver's folder has mode %v", mode)
	}
	word := le.AppendUint64(nil, memory.witness)
	if _, _, err := conn.WriteMsgUnix(word, unix.UnixRights(int(memory.file.Fd())), nil); err != nil {
		return nil, err
	}
	_, err := conn.Read(word)
	return conn, err
}

func TestOnlyTheDriversUserIsServed(t *testing.T) {
	if _, err := connect(t, os.Geteuid()); err != nil {
		t.Errorf("the driver's own user got %v", err)
	}
	if _, err := connect(t, os.Geteuid()+1); err == nil {
		t.Error("another user was served")
	}
}

func TestRequestsAboutNothingGetErrors(t *testing.T) {
	conn := testkit.Must(connect(t, os.Geteuid()))
	needNothing := map[uint8]bool{0x01: true, 0x04: true, 0x05: true, 0x11: true, 0x12: true, 0x13: true, 0x15: true, 0x1a: true, 0x1e: true}
	for number := range 256 {
		// Every handle, id and address in this is one that does not exist.
		message := append(le.AppendUint32(nil, uint32(number)), bytes.Repeat([]byte{5}, 96)...)
		testkit.Must(conn.Write(message))
		testkit.Must(conn.Read(message))
		if failed := le.Uint32(message) != 0; failed == needNothing[uint8(number)] {
			t.Errorf("request %#x gave error number %d", number, le.Uint32(message))
		}
	}
}
