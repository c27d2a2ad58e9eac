package queue

// The fields of an amd_signal_t, whose address is a signal's handle.
const (
	signalValue   = 8
	signalMailbox = 16
	signalEvent   = 24
	signalStart   = 32
	signalEnd     = 40
	signalSize    = 48
)

type signal []byte

func (e *Engine) signal(handle uint64) (signal, error) { return e.shared(handle, signalSize) }

func (s signal) value() int64 { return int64(at64(s, signalValue).Load()) }

// add changes a signal's value and wakes whoever sleeps on it.
func (e *Engine) add(s signal, amount int64) {
	// The program may free the signal as soon as it sees the new value.
	hasEvent, event := at64(s, signalMailbox).Load() != 0, at32(s, signalEvent).Load()
	at64(s, signalValue).Add(uint64(amount))
	if hasEvent {
		e.config.Interrupts.Raise(event)
	}
}

// complete marks the end of a packet that began at start, in nanoseconds.
func (e *Engine) complete(s signal, start uint64) {
	at64(s, signalStart).Store(start / TickNanoseconds)
	at64(s, signalEnd).Store(Nanoseconds() / TickNanoseconds)
	e.add(s, -1)
}
