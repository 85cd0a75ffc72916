package worker

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/shareq-go/shareq/internal/share"
)

// Liveness answers 503, with the reason, when only a restart can help: Run has
// returned, every slot is taken by a handler that ignores its context, or a topic
// was deleted and made anew. Other trouble with Kafka does not count.
func (w *Worker) Liveness() http.Handler {
	return probe(func() error {
		if w.phase.Load() == stopped {
			return errStopped
		}
		if w.phase.Load() != working {
			return nil
		}
		// kgo can be made to follow such a topic, but then reuses sequence numbers,
		// and a broker drops what looks like a duplicate.
		if err := w.problems(); errors.Is(err, kerr.UnknownTopicID) {
			return fmt.Errorf("a topic was deleted and made anew, so the worker must be restarted: %w", err)
		}
		return w.stuckProblem()
	})
}

// Readiness answers 503, with the reasons, unless the worker is able to take jobs
// and to write what follows them. A worker whose slots are merely busy is ready.
func (w *Worker) Readiness() http.Handler { return probe(w.unready) }

var errStopped = errors.New("the worker has stopped")

func probe(problem func() error) http.Handler {
	return http.HandlerFunc(func(response http.ResponseWriter, _ *http.Request) {
		if err := problem(); err != nil {
			http.Error(response, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(response, "ok")
	})
}

func (w *Worker) unready() error {
	switch phase := w.phase.Load(); {
	case phase == stopped:
		return errStopped
	case phase != working:
		return errors.New("the worker is starting")
	case w.isDraining():
		return errors.New("the worker is shutting down")
	}
	if err := w.problems(); err != nil {
		return err
	}
	if !w.consumers[0].Started() || slices.ContainsFunc(w.consumers, (*share.Consumer).Joining) {
		return errors.New("the worker is waiting for its first partitions")
	}
	return nil
}

func (w *Worker) problems() error {
	problems := []error{w.stuckProblem(), w.store.timerTopic.problem(), w.store.retryTopic.problem(), w.store.letterTopic.problem()}
	for _, c := range w.consumers {
		problems = append(problems, c.Problem())
	}
	if w.owner != nil {
		problems = append(problems, w.owner.Problem())
	}
	return errors.Join(problems...)
}

func (w *Worker) stuckProblem() error {
	if stuck := int(w.stuck.Load()); stuck == w.cfg.Concurrency {
		return fmt.Errorf("all %d slots are taken by handlers that ignore their context", stuck)
	}
	return nil
}

// logProblems logs trouble when it begins, each minute while it lasts, and when it ends.
func (w *Worker) logProblems(ctx context.Context) {
	var loggedAt time.Time
	for sleep(ctx, time.Second) {
		switch err := w.problems(); {
		case err != nil && time.Since(loggedAt) >= time.Minute:
			w.log.Error("the worker is unhealthy", "error", err)
			loggedAt = time.Now()
		case err == nil && !loggedAt.IsZero():
			w.log.Info("the worker is healthy again")
			loggedAt = time.Time{}
		}
	}
}
