package shareq_test

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"testing"
	"time"

	"github.com/shareq-go/shareq"
)

func TestOutcomeOfHoweverWrapped(t *testing.T) {
	for i, c := range []struct {
		err  error
		want string
	}{
		{io.EOF, "failed 0s"},
		{shareq.Permanent(io.EOF), "rejected 0s"},
		{shareq.RetryAfter(io.EOF, time.Minute), "failed 1m0s"},
		{shareq.RetryAfter(nil, time.Minute), "failed 1m0s"},
		{shareq.RetryAfter(io.EOF, 0), "failed 1ns"}, // 0 would leave it to the policy
		{shareq.Snooze(time.Hour), "snoozed 1h0m0s"},
		{shareq.Snooze(-time.Hour), "snoozed 1ns"},
		{shareq.Permanent(shareq.Snooze(time.Hour)), "rejected 0s"},
		{shareq.RetryAfter(shareq.Permanent(io.EOF), time.Second), "failed 1s"},
	} {
		for j, err := range []error{
			c.err, fmt.Errorf("a: %w", fmt.Errorf("b: %w", c.err)), errors.Join(io.ErrClosedPipe, c.err), &fs.PathError{Err: c.err},
		} {
			if got := fmt.Sprint(shareq.OutcomeOf(err)); got != c.want || err.Error() == "" {
				t.Errorf("error %d in wrapping %d: %q is %s, want %s", i, j, err, got, c.want)
			}
		}
	}
	checkEqual(t, "succeeded 0s", fmt.Sprint(shareq.OutcomeOf(shareq.Permanent(nil))))
	checkEqual(t, "Outcome(9)", shareq.Outcome(9).String())
}

func TestMarkingAnErrorKeepsIt(t *testing.T) {
	for _, err := range []error{shareq.Permanent(io.EOF), shareq.RetryAfter(io.EOF, time.Second)} {
		if !errors.Is(err, io.EOF) || err.Error() != "EOF" {
			t.Errorf("got %v", err)
		}
	}
}

func TestATypedNilIsAFailure(t *testing.T) {
	var typedNil *fs.PathError // whose Unwrap panics on nil
	checkEqual(t, "failed 0s", fmt.Sprint(shareq.OutcomeOf(typedNil)))
	checkEqual(t, "failed 0s", fmt.Sprint(shareq.OutcomeOf(fmt.Errorf("open: %w", typedNil))))
}
