package claim

import "time"

// Clock is the time that claims go by. A simulation has one of its own for each worker.
type Clock interface {
	Now() time.Time
	AfterFunc(time.Duration, func()) Timer
}

// Timer is what a [Clock] returns for a call that is to come.
type Timer interface{ Stop() bool }

type systemClock struct{}

func (systemClock) Now() time.Time                            { return time.Now() }
func (systemClock) AfterFunc(d time.Duration, f func()) Timer { return time.AfterFunc(d, f) }

func (c *Claim) now() time.Time { return c.m.cfg.Clock.Now() }

// after calls work under the claim's lock, after a pause.
func (c *Claim) after(pause time.Duration, work func()) Timer {
	return c.m.cfg.Clock.AfterFunc(pause, func() { c.locked(work) })
}
