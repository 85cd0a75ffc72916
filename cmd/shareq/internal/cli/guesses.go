package cli

import (
	"context"
	"errors"
	"hash/maphash"
	"net/netip"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	guessPause = time.Second      // after each wrong guess
	guessWait  = 30 * time.Second // the longest wait for a turn, and so how long a flood is felt after its end

	// guessLines bounds the guesses a second from any number of addresses, and the memory.
	guessLines = 16
)

var errTooManyGuesses = errors.New("too many guesses")

// guessLimiter slows guesses at a secret down. The guesses of one address stand in one line, which stops for a moment
// after each wrong one. A right guess waits there too, or else a guesser would take any answer that is slow for a no.
// Nothing is remembered of an address, so no one stays locked out.
type guessLimiter struct {
	seed  maphash.Seed
	lines [guessLines]*semaphore.Weighted // each serves its waiters in order
}

func newGuessLimiter() *guessLimiter {
	l := &guessLimiter{seed: maphash.MakeSeed()}
	for i := range l.lines {
		l.lines[i] = semaphore.NewWeighted(1)
	}
	return l
}

// await returns when a guess may be answered, or else an error that does not tell whether it was right.
func (l *guessLimiter) await(ctx context.Context, remoteAddr string, right bool) error {
	ctx, cancel := context.WithTimeout(ctx, guessWait)
	defer cancel()
	line := l.lines[maphash.Comparable(l.seed, origin(remoteAddr))%guessLines]
	if err := line.Acquire(ctx, 1); err != nil {
		return errTooManyGuesses
	}
	defer line.Release(1)
	if !right {
		time.Sleep(guessPause) // whether or not the guesser stays
	}
	return nil
}

// origin returns one value for the addresses that one party tends to have: all of loopback, or an IPv6 network.
func origin(remoteAddr string) netip.Prefix {
	remote, err := netip.ParseAddrPort(remoteAddr)
	address := remote.Addr().Unmap()
	if err != nil || address.IsLoopback() {
		return netip.Prefix{}
	}
	network, _ := address.Prefix(min(address.BitLen(), 64)) // which is a length that it has
	return network
}
