package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// interruptible returns a context that a signal ends, so that the command can clean up.
func interruptible(command *cobra.Command) (context.Context, context.CancelFunc) {
	return signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
}

// progressLine returns a function that keeps a count on the terminal's last line, or nil if standard
// error is no terminal, and one that erases the line. The format takes what is done and the total.
func progressLine(format string) (update func(done, total int), erase func()) {
	if !term.IsTerminal(int(os.Stderr.Fd())) {
		return nil, func() {}
	}
	var shown time.Time
	update = func(done, total int) {
		if time.Since(shown) > 100*time.Millisecond {
			shown = time.Now()
			fmt.Fprintf(os.Stderr, "\r"+format, done, total)
		}
	}
	return update, func() {
		if !shown.IsZero() {
			fmt.Fprint(os.Stderr, "\r\x1b[K")
		}
	}
}
