package claim

type state uint8

const (
	open          state = iota // the caller's: waiting for a slot, or running
	leasing                    // a suspect's lease and ACCEPT are on their way
	bidding                    // a job with steps is finding out whether it may act
	holding                    // waiting for its time under the lock
	findingKey                 // the key function of its next gate has been called
	writing                    // the record that follows it is on its way
	callingHook                // its letter is written, and the user's hook runs
	awaitingHook               // the hook has failed, and its next call is due under the lock
	acknowledging              // the broker's confirmation is awaited
	endingLease                // its lease's tombstone is on its way
	ended
)

func (s state) managed() bool { return s != open && s != ended }
func (s state) watched() bool {
	return s == leasing || s == holding || s == findingKey || s == callingHook || s == awaitingHook
}

// WaitingBytes is what an open claim costs beside its job's bytes, while it waits for a slot or a turn.
const WaitingBytes = claimBytes

// What a claim costs in each state, beside its job's bytes.
const (
	claimBytes = 1 << 10
	writeBytes = 2 << 10 // with the record, its context and its callbacks
	hookBytes  = 8 << 10 // with a goroutine
)

func (s state) overhead() int {
	switch s {
	case leasing, bidding, writing, endingLease:
		return writeBytes
	case callingHook:
		return hookBytes
	}
	return claimBytes
}

// enter changes the claim's state, and what it is charged.
func (c *Claim) enter(to state) {
	from, was := c.state, c.charged
	c.state, c.charged = to, 0
	if (from == holding || from == awaitingHook) && c.hold != nil {
		c.hold.Stop()
	}
	if to.managed() {
		c.charged = c.Bytes() + to.overhead()
		if c.report != nil {
			c.charged += 2 * len(c.report.outputs.Result) // and again in its record
		}
	}
	if from == bidding && to != bidding {
		c.m.cfg.Expect(-1)
	} else if to == bidding && from != bidding {
		c.m.cfg.Expect(+1)
	}
	if from.managed() || to.managed() {
		c.m.move(c, from, to, was, c.charged)
	}
}
