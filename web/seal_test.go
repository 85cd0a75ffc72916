package web

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/seal"
	"github.com/shareq-go/shareq/worker"
)

func TestPagesShowASealedJobOnlyWithItsKeys(t *testing.T) {
	for name, hasKeys := range map[string]bool{"with": true, "without": false} {
		t.Run(name, func(t *testing.T) {
			keys := seal.Dir(t.TempDir())
			_, err := keys.Create("")
			must(t, err)
			r := newRig(t, func(cfg *Config) {
				if hasKeys {
					cfg.Seal = keys
				}
			})
			r.producer, err = shareq.NewQueue(r.kafka.Client, r.name, shareq.WithSeal(keys))
			must(t, err)
			task, mux := shareq.NewTask[string]("mail", shareq.WithStatus(time.Hour)), shareq.NewMux()
			task.Handle(mux, func(_ context.Context, job shareq.Job[string]) error {
				return errors.Join(job.SetResult(job.Args), shareq.Permanent(errors.New(job.Args)))
			})
			r.work(mux, func(cfg *worker.Config) { cfg.Seal = keys })
			r.enqueue(task.Spec("top secret", shareq.ID("dies")), task.Spec("top secret", shareq.ID("waits"), shareq.After(time.Hour)))
			keyed := r.setUp(inspect.Config{Queue: r.name, Seal: keys})
			must(t, keyed.PutSchedule(t.Context(), "report", shareq.Every(24*time.Hour), task.Spec("top secret")))
			r.awaitState("dies", inspect.JobDead)
			r.awaitState("waits", inspect.JobScheduled)

			for _, link := range []string{r.link("job", "id", "dies"), r.link("jobs", "state", "dead"), r.link("jobs", "state", "scheduled"), r.link("schedules")} {
				page := r.get(link)
				if page.shows("top secret") != hasKeys || (!hasKeys && !page.shows("(sealed)")) || page.shows("shareq-sealed") {
					t.Errorf("%s is:\n%s", link, page.body)
				}
			}
			r.await(r.carryOut("Replay 1 job?", "action", "replay", "state", "dead", "all", "jobs"), "Done: 1 job replayed")
			r.await(r.link("job", "id", "dies"), "Attempt 1 rejected")
			r.awaitState("dies", inspect.JobDead)
			r.await(r.carryOut("Purge 1 job?", "action", "purge", "state", "dead", "all", "jobs"), "Done: 1 job purged")
			r.await(r.carryOut("Cancel 1 job?", "action", "cancel", "state", "all", "id", "waits"), "Done: 1 job cancelled")

			r.send("POST", r.link("enqueue"), "kind=mail&id=typed&delay=1h&args=%22typed%22")
			if typed, err := r.inspector.Job(t.Context(), "typed"); err != nil || typed.State != inspect.JobScheduled || typed.Sealed != hasKeys {
				t.Errorf("the form's job is %+v: %v", typed, err)
			}
		})
	}
}
