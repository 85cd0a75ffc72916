package worker

import (
	"fmt"
	"net/http"
)

// Liveness answers 503, with the reason, when only a restart can help: Run has
// returned, every slot is taken by a handler that ignores its context, or one of the
// worker's topics was deleted or recreated. Other trouble with Kafka does not count.
func (w *Worker) Liveness() http.Handler { return probe(w.runner.Live) }

// Readiness answers 503, with the reasons, unless the worker is able to take jobs
// and to write what follows them. A worker whose slots are merely busy is ready.
func (w *Worker) Readiness() http.Handler { return probe(w.runner.Ready) }

func probe(problem func() error) http.Handler {
	return http.HandlerFunc(func(response http.ResponseWriter, _ *http.Request) {
		if err := problem(); err != nil {
			http.Error(response, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(response, "ok")
	})
}
