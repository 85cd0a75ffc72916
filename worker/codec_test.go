package worker_test

import (
	"context"
	"encoding/json"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shareq-go/shareq"
)

// flakyCodec is JSON whose first decodings return an error.
func flakyCodec(failures int32, err error) shareq.TaskOption {
	var calls atomic.Int32
	return shareq.WithCodec(func(s *step) ([]byte, error) { return json.Marshal(s) }, func(data []byte, s *step) error {
		if calls.Add(1) <= failures {
			return err
		}
		return json.Unmarshal(data, s)
	})
}

func TestACodecCanAskForARetry(t *testing.T) {
	t.Parallel()
	retry := shareq.RetryAfter(errors.New("the key store is down"), 10*time.Millisecond)
	keyOf := func(s step) string { return s.Key }
	for name, rules := range map[string][]shareq.TaskOption{
		"before the handler": nil,
		"for a limit's key":  {shareq.WithConcurrency("key", keyOf, 1)},
		"for a unique key":   {shareq.WithUnique(keyOf, 0)},
	} {
		work := func(t *testing.T, codec shareq.TaskOption) (*rig, *journal, []string) {
			t.Parallel()
			r, runs, mux := newRig(t, 1), new(journal), shareq.NewMux()
			r.cfg.Retry.MaxAttempts = 3
			shareq.NewTask[step]("step", append(rules, codec)...).Handle(mux, func(_ context.Context, job stepJob) error {
				runs.note(job)
				return nil
			})
			ids := r.add("any", 1)
			r.start(mux)
			r.drain()
			return r, runs, ids
		}
		t.Run(name+", twice", func(t *testing.T) {
			r, runs, ids := work(t, flakyCodec(2, retry))
			r.noLetters()
			runs.want(t, ids, 3)
		})
		t.Run(name+", as a snooze", func(t *testing.T) {
			r, runs, ids := work(t, flakyCodec(4, shareq.Snooze(10*time.Millisecond)))
			r.noLetters()
			runs.want(t, ids, 1)
		})
		t.Run(name+", for good", func(t *testing.T) {
			r, runs, ids := work(t, flakyCodec(100, retry))
			runs.want(t, ids)
			mustContain(t, r.onlyLetter(shareq.ReasonExhausted).Error, "the key store is down")
		})
	}
}
