package middleware_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/bubble"
	"github.com/shareq-go/shareq/middleware"
)

func TestSkipDoneSkipsOnlyWhatSucceeded(t *testing.T) {
	skip := middleware.SkipDone(middleware.NewMemoryStore(4), nil)
	for i, step := range []struct {
		queue, kind, id string
		result          error
		runs            bool
	}{
		{"q", "k", "a/1", errBoom, true},
		{"q", "k", "a/1", shareq.Snooze(time.Second), true},
		{"q", "k", "a/1", shareq.Permanent(errBoom), true},
		{"q", "k", "a/1", nil, true},
		{"q", "k", "a/1", nil, false},
		{"q", "other", "a/1", nil, true},
		{"other", "k", "a/1", nil, true},
		{"q", "k/a", "1", nil, true},
		{"q", "k", "a/1", nil, false},
		{"q", "k", "the fifth", nil, true},
		{"q", "k", "a/1", nil, true}, // forgotten
	} {
		ran := false
		err := chain(func(context.Context, *shareq.Message) error {
			ran = true
			return step.result
		}, skip).Handle(t.Context(), &shareq.Message{Queue: step.queue, Kind: step.kind, ID: step.id})
		if ran != step.runs || !errors.Is(err, step.result) {
			t.Errorf("step %d: ran %v and returned %v", i, ran, err)
		}
	}
}

func TestSkipDoneSnoozesTheDuplicateOfARunningJob(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		h := chain(untilCancelled, middleware.SkipDone(middleware.NewMemoryStore(1), nil))
		go snoozeOf(t.Context(), h, "", "a")
		time.Sleep(time.Minute)
		for range 2 {
			if outcome, wait := shareq.OutcomeOf(h.Handle(t.Context(), &shareq.Message{ID: "a"})); outcome != shareq.Snoozed || wait != time.Minute {
				t.Errorf("%v for %v", outcome, wait)
			}
		}
	})
}

type flakyStore struct {
	readErr, writeErr error
	marked            []string
}

func (s *flakyStore) IsDone(context.Context, string) (bool, error) { return false, s.readErr }

func (s *flakyStore) MarkDone(ctx context.Context, key string) error {
	if ctx.Err() == nil {
		s.marked = append(s.marked, key)
	}
	return s.writeErr
}

func TestSkipDoneWithAFailingStore(t *testing.T) {
	book := newLogbook()
	err := chain(succeed, middleware.SkipDone(&flakyStore{readErr: errBoom}, book.logger)).Handle(t.Context(), &shareq.Message{})
	if !errors.Is(err, errBoom) {
		t.Errorf("an unreadable store gave %v", err)
	}
	err = chain(succeed, middleware.SkipDone(&flakyStore{writeErr: errBoom}, book.logger)).Handle(t.Context(), &shareq.Message{})
	if err != nil || !strings.Contains(book.String(), "error=boom") {
		t.Errorf("an unwritable store gave %v and logged %q", err, book.String())
	}
}

func TestSkipDoneMarksAJobThatFinishedAfterItWasCancelled(t *testing.T) {
	store := new(flakyStore)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	err := chain(succeed, middleware.SkipDone(store, nil)).Handle(ctx, &shareq.Message{Queue: "mail", Kind: "a/b", ID: "7"})
	if err != nil || !slices.Equal(store.marked, []string{"mail/a%2Fb/7"}) {
		t.Errorf("got %v and marked %q", err, store.marked)
	}
}
