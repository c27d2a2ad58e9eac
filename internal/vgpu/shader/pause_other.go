//go:build !linux

package shader

import (
	"runtime"
	"time"
)

func yieldCore() { runtime.Gosched() }

func sleep(d time.Duration) { time.Sleep(d) }
