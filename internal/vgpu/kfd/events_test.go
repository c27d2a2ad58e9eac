package kfd

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"
)

func newEvents(t *testing.T, count int, autoReset bool) (*events, []waited) {
	v := &events{byID: map[uint32]*event{}}
	v.setMailboxes(make([]byte, 8*signalEventLimit))
	list := make([]waited, count)
	for i := range list {
		var err error
		if list[i].ID, err = v.create(eventSignal, autoReset); err != nil {
			t.Fatal(err)
		}
	}
	return v, list
}

func raisedNow(t *testing.T, v *events, all bool, list ...waited) bool {
	raised, err := v.wait(t.Context(), list, all, time.After(0))
	if err != nil {
		t.Fatal(err)
	}
	return raised
}

func TestEventThatResetsItselfEndsOneLaterWait(t *testing.T) {
	for _, autoReset := range []bool{false, true} {
		v, list := newEvents(t, 2, autoReset)
		v.Raise(list[1].ID)
		if raisedNow(t, v, true, list...) || !raisedNow(t, v, false, list...) {
			t.Error("one of two events should end a wait for any, even after a wait for all has timed out")
		}
		if raisedNow(t, v, false, list...) == autoReset {
			t.Errorf("with autoReset %v, a second wait gave %[1]v", autoReset)
		}
	}
}

func TestEventWakesAllItsSleepers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v, list := newEvents(t, 2, true)
		results := make(chan error)
		for _, w := range []waited{list[0], list[0], list[1]} {
			go func() {
				_, err := v.wait(t.Context(), []waited{w}, false, nil)
				results <- err
			}()
		}
		synctest.Wait()
		v.Raise(list[0].ID)
		if err := errors.Join(<-results, <-results); err != nil || raisedNow(t, v, false, list[0]) {
			t.Errorf("the sleepers got %v, or the event stayed raised", err)
		}
		if v.destroy(list[1].ID) != nil || !errors.Is(<-results, unix.EIO) {
			t.Error("destroying an event should fail its sleeper")
		}
	})
}

func TestInterruptFindsItsEventByMailbox(t *testing.T) {
	v, list := newEvents(t, signalEventLimit-1, true)
	if _, err := v.create(eventSignal, true); !errors.Is(err, unix.ENOMEM) {
		t.Errorf("one event too many gave %v", err)
	}
	written, namesake := list[700], list[700-256]
	v.mailboxes[written.ID].Store(uint64(written.ID))
	v.CheckMailboxes(uint8(written.ID))
	if !raisedNow(t, v, false, written) || raisedNow(t, v, false, namesake) {
		t.Error("only the event whose mailbox was written should be raised")
	}
	if err := v.destroy(written.ID); err != nil {
		t.Fatal(err)
	}
	if id, _ := v.create(eventSignal, true); id != written.ID {
		t.Errorf("got id %d, not the only free one", id)
	}
}
