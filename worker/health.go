package worker

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/shareq-go/shareq/worker/internal/runner"
)

// Live returns an error when only a restart can help: Run has returned, every slot is
// taken by a handler that ignores its context, or one of the worker's topics was deleted
// or recreated. Other trouble with Kafka does not count. It does not wait for Kafka.
func (w *Worker) Live() error { return w.ask((*runner.Runner).Live, (*matchedQueues).live) }

// Ready returns why the worker is unable to take the jobs of some queue or to write what follows
// them, or nil. A worker whose slots are merely busy is ready. It does not wait for Kafka.
func (w *Worker) Ready() error { return w.ask((*runner.Runner).Ready, (*matchedQueues).ready) }

func (w *Worker) ask(named func(*runner.Runner) error, matched func(*matchedQueues) error) error {
	if w.cfg.Queue != "" {
		return named(w.named[0].Runner)
	}
	var problems []error
	for _, r := range w.named {
		problems = append(problems, inQueue(r.queue, named(r.Runner)))
	}
	if w.matched != nil {
		problems = append(problems, matched(w.matched))
	}
	return errors.Join(problems...)
}

// Liveness is [Worker.Live] as a probe: it answers 200, or 503 with the reason.
func (w *Worker) Liveness() http.Handler { return probe(w.Live) }

// Readiness is [Worker.Ready] as a probe: it answers 200, or 503 with the reasons.
func (w *Worker) Readiness() http.Handler { return probe(w.Ready) }

func probe(problem func() error) http.Handler {
	return http.HandlerFunc(func(response http.ResponseWriter, _ *http.Request) {
		if err := problem(); err != nil {
			http.Error(response, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(response, "ok")
	})
}
