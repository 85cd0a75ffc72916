package seal_test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/sealing"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/seal"
	"github.com/shareq-go/shareq/step"
)

func TestAJobIsSealedOnceThroughRetriesARotationAndAReplay(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		var isMended atomic.Bool
		tracked.Handle(r.mux, func(ctx context.Context, j job) error {
			var runs int
			if _, err := j.Restore(&runs); err != nil || isMended.Load() {
				return errors.Join(err, j.SetResult([]any{j.Args, runs}))
			}
			return errors.Join(j.Checkpoint(ctx, runs+1), errors.New("no luck"))
		})
		r.send(of(tracked, "old", "acme"))
		stop := r.start()
		r.await("old", inspect.JobDead)
		stop()

		_, err := r.dir.Rotate("acme")
		must(t, err)
		isMended.Store(true)
		r.queue = r.newQueue(shareq.WithSeal(r.dir))
		r.send(of(tracked, "new", "acme"))
		_, err = r.inspector(nil).Replay(t.Context(), inspect.Filter{All: true}, inspect.ReplayOptions{})
		must(t, err)
		r.start()
		if old := r.await("old", inspect.JobSucceeded); string(old.Result) != `["old",2]` || old.Attempts[0].Error != "no luck" || old.Events[0].Error != "no luck" {
			t.Errorf("the replay is %+v", old)
		}
		r.await("new", inspect.JobSucceeded)

		values := map[string][][]byte{}
		for _, record := range slices.Concat(r.Records(r.names.Queue), r.Records(r.names.Retry), r.Records(r.names.DeadLetters)) {
			values[string(record.Key)] = append(values[string(record.Key)], record.Value)
		}
		if old := values["old"]; len(old) < 4 || len(slices.CompactFunc(old, bytes.Equal)) != 1 || bytes.Equal(old[0][:10], values["new"][0][:10]) {
			t.Errorf("the job was sealed again, or the new one has its key: %q", values)
		}
	})
}

func TestAJobWaitsForItsKeyAndSpendsNoAttempt(t *testing.T) {
	for name, takeAway := range map[string]func(*rig) (restore func()){
		"the store is down": func(r *rig) func() {
			r.store.isDown.Store(true)
			return func() { r.store.isDown.Store(false) }
		},
		"its file is missing": func(r *rig) func() {
			file := filepath.Join(string(r.dir), "tenant-acme.keys")
			must(r.t, os.Rename(file, file+".away"))
			return func() { must(r.t, os.Rename(file+".away", file)) }
		},
		"the worker has no keys": func(r *rig) func() {
			r.cfg.Seal = nil
			return func() { r.cfg.Seal = r.store }
		},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(t *testing.T, r *rig) {
				r.cfg.Retry.MaxAttempts, r.cfg.Concurrency = 1, 1
				tasks := r.handleAll()
				for _, task := range tasks {
					r.send(of(task, task.Kind(), "acme"))
				}
				_, err := r.newQueue().Send(t.Context(), of(tracked, "plain", "acme"))
				must(t, err)
				restore, stop := takeAway(r), r.start()
				r.await("plain", inspect.JobSucceeded)
				kafkatest.Eventually(t, "each job has come back", func() bool { return r.keyWaits() >= float64(2*len(tasks)) })
				if waiting := r.await("tracked", inspect.JobScheduled); !strings.Contains(waiting.Attempts[0].Error, "a key cannot be had") {
					t.Errorf("its status does not say why it waits: %+v", waiting.Attempts)
				}
				if restore(); name == "the worker has no keys" {
					stop()
					r.start()
				}
				for _, task := range tasks {
					r.await(task.Kind(), inspect.JobSucceeded)
					if runs := r.runsOf(task.Kind()); len(runs) != 1 || runs[0].Attempt != 1 || runs[0].Args != task.Kind() || runs[0].Sealed() {
						t.Errorf("the runs of %s are %+v", task.Kind(), runs)
					}
				}
				if !strings.Contains(r.logged(), "sealed jobs wait for a key") {
					t.Error("the log does not say why")
				}
			})
		})
	}
}

var approved = step.NewSignal[string]("approved")

func TestChangedOrMovedBytesMakeADeadLetterThatSaysSo(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		var ids []string
		for _, task := range r.handleAll() {
			changed, moved := r.record(of(task, "changed-"+task.Kind(), "acme")), r.record(of(task, "moved-"+task.Kind(), "zeta"))
			moved.Value = bytes.Clone(changed.Value)
			changed.Value[3] ^= 1 // in the key's id
			r.Produce(changed, moved)
			ids = append(ids, string(changed.Key), string(moved.Key))
		}
		signal := r.record(approved.To("nobody", "yes", shareq.ID("signal")))
		signal.Value[len(signal.Value)/2] ^= 1
		r.Produce(signal)
		r.start()
		for _, id := range ids {
			dead := r.await(id, inspect.JobDead)
			if dead.Reason != shareq.ReasonBadSeal || !strings.Contains(dead.Error, "its bytes were changed") || len(r.runsOf(id)) > 0 || !dead.Message.Sealed() {
				t.Errorf("job %s is %+v", id, dead)
			}
		}
		if dead := r.await("signal", inspect.JobDead); !strings.Contains(dead.Error, "its bytes were changed") {
			t.Errorf("the signal is %+v", dead)
		}
	})
}

func TestOnlyTheHeaderSaysThatAJobIsSealed(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		raw := shareq.NewTask[[]byte]("raw", shareq.WithStatus(time.Hour))
		keys, subject := sealing.NewKeyring(r.dir), sealing.Subject{Kind: "raw"}
		lookalike, err := keys.SealValue(t.Context(), subject, []byte("inner"))
		must(t, err)
		sealer := sealing.Job{Keys: keys, Seal: &subject}
		_, err = sealer.OpenValue(t.Context(), lookalike)
		must(t, err)
		result, text := sealer.SealJSON(sealing.Result, []byte("1")), sealer.SealText("inner")
		raw.Handle(r.mux, func(_ context.Context, j shareq.Job[[]byte]) error {
			if !bytes.Equal(j.Args, lookalike) {
				return shareq.Permanent(errors.New("other arguments"))
			}
			return errors.Join(j.SetResult(result), shareq.Permanent(errors.New(text)))
		})
		_, err = raw.Enqueue(t.Context(), r.newQueue(), lookalike, shareq.ID("plain"))
		must(t, err)
		r.send(raw.Spec(lookalike, shareq.ID("sealed")))
		denied := r.record(raw.Spec(nil, shareq.ID("denied")))
		denied.Value, denied.Headers = lookalike, append(denied.Headers, kgo.RecordHeader{Key: " Shareq-Sealed", Value: []byte("False ")})
		r.Produce(denied)
		r.start()
		for id, isSealed := range map[string]bool{"plain": false, "sealed": true, "denied": false} {
			dead := r.await(id, inspect.JobDead)
			if dead.Error != text || !bytes.Equal(dead.Result, result) || !bytes.Equal(dead.Message.Value, lookalike) || dead.Sealed != isSealed {
				t.Errorf("job %s is %+v", id, dead)
			}
		}
	})
}

func TestErasureCancelsOneTenantsJobsAndTheOthersRun(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		tasks := r.handleAll()
		waiter := shareq.NewTask[string]("waiter", shareq.WithSteps(time.Hour))
		waiter.Handle(r.mux, func(ctx context.Context, j job) error {
			if _, err := approved.Wait(ctx, "approval", time.Hour); err != nil {
				return err
			}
			return r.note(ctx, j)
		})
		stop, tenants := r.start(), []string{"acme", "zeta"}
		for _, tenant := range tenants {
			r.send(of(waiter, "waiter-"+tenant, tenant), of(tracked, "done-"+tenant, tenant))
			for _, task := range tasks {
				r.send(of(task, task.Kind()+"-"+tenant, tenant, shareq.After(time.Hour)))
			}
			r.await("waiter-"+tenant, inspect.JobWaiting)
			r.await("done-"+tenant, inspect.JobSucceeded)
		}
		kafkatest.Eventually(t, "the delayed jobs are in place", func() bool {
			stats, _ := r.in.Stats(t.Context())
			return stats.WaitingTimers+stats.Steps.Asleep == int64(2*len(tasks))
		})
		stop()
		for _, tenant := range tenants {
			r.send(of(tracked, "queued-"+tenant, tenant), approved.To("waiter-"+tenant, "yes", shareq.Tenant(tenant)))
		}

		must(t, r.dir.Erase("acme"))
		r.in = r.inspector(r.dir)
		_, err := r.in.RunNow(t.Context(), inspect.Filter{All: true}, inspect.ChangeOptions{})
		must(t, err)
		r.start()
		for _, kind := range []string{"waiter", "queued", "tracked", "flow", "limited", "gathered"} {
			r.await(kind+"-zeta", inspect.JobSucceeded)
			if erased := r.await(kind+"-acme", inspect.JobCancelled); !strings.Contains(erased.Error, "erased") || len(r.runsOf(erased.ID)) > 0 {
				t.Errorf("job %s has run, or does not say why it was cancelled: %q", erased.ID, erased.Error)
			}
		}
		done, message, err := r.in.JobWithMessage(t.Context(), "done-acme")
		if err != nil || !errors.Is(done.Unopened, seal.ErrErased) || !message.Sealed() || len(r.Records(r.names.DeadLetters)) > 0 {
			t.Errorf("an erased job can be read, or one has died: %v, %v", done.Unopened, err)
		}
		if _, err := r.newQueue(shareq.WithSeal(r.dir)).Send(t.Context(), of(tracked, "late", "acme")); !errors.Is(err, seal.ErrErased) {
			t.Errorf("an enqueue returned %v", err)
		}
	})
}

func TestARunningWorkerNoticesAnErasureWithinAMinute(t *testing.T) {
	kafkatest.InFakeTime(t, func(t *testing.T, cluster *kafkatest.Cluster) {
		r := newRig(t, cluster)
		tracked.Handle(r.mux, r.note)
		// Its own key is cached, and the current one that it needs for a child is not.
		flow.Handle(r.mux, func(ctx context.Context, _ job) error {
			_, err := step.Call[int](ctx, "call", tracked.Spec("child"))
			return err
		})
		r.send(of(tracked, "before", "acme"), of(tracked, "after", "acme", shareq.After(sealing.KeyLife+10*time.Second)))
		r.send(of(flow, "parent", "acme", shareq.After(20*time.Second)))
		r.start()
		r.await("before", inspect.JobSucceeded)
		must(t, r.dir.Erase("acme"))
		r.await("parent", inspect.JobCancelled)
		r.await("after", inspect.JobCancelled)
	})
}

func TestChildrenAndLinksAreSealedForTheTenantThatTheyGet(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		tracked.Handle(r.mux, func(_ context.Context, j job) error {
			if j.Args == "fails" {
				return shareq.Permanent(errors.New("no luck"))
			}
			return j.SetResult(j.Tenant())
		})
		flow.Handle(r.mux, func(ctx context.Context, j job) error {
			inherits, fails := tracked.Spec(""), tracked.Spec("fails", shareq.ID(j.ID+"-fails"))
			results, err := step.Call[string](ctx, "call", inherits, tracked.Spec("", shareq.Tenant("zeta")).Then(inherits), inherits.Then(inherits), fails)
			failed, hasFailed := errors.AsType[*step.Error](err)
			if !hasFailed {
				return err
			}
			return j.SetResult(append(results, failed.Message, failed.Children[0].Message))
		})
		r.send(of(flow, "sealed", "acme"))
		_, err := r.newQueue().Send(t.Context(), of(flow, "plain", "acme"))
		must(t, err)
		r.start()
		for id, isSealed := range map[string]bool{"sealed": true, "plain": false} {
			if child := r.await(id+"-fails", inspect.JobDead); child.Sealed != isSealed {
				t.Errorf("the child of job %s is sealed: %v", id, child.Sealed)
			}
			want := `["acme","zeta","acme","","1 of 4 children did not succeed; \"` + id + `-fails\" is dead: permanent: no luck","permanent: no luck"]`
			if done := r.await(id, inspect.JobSucceeded); string(done.Result) != want || string(done.Steps[0].Children[1].Result) != `"zeta"` {
				t.Errorf("job %s has %s and %+v", id, done.Result, done.Steps)
			}
		}
	})
}

func TestAParentWhoseChildsResultIsErasedRunsNoCompensation(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		tracked.Handle(r.mux, func(_ context.Context, j job) error { return j.SetResult(1) })
		flow.Handle(r.mux, func(ctx context.Context, j job) error {
			_, err := step.Call[int](ctx, "call", tracked.Spec("", shareq.Tenant("acme")))
			if err == nil {
				_, err = approved.Wait(ctx, "approval", time.Hour)
			}
			if err != nil {
				return step.Run(ctx, "refund", func(ctx context.Context) error { return r.note(ctx, j) })
			}
			return nil
		})
		r.send(of(flow, "parent", "zeta"))
		stop := r.start()
		kafkatest.Eventually(t, "it waits for its approval", func() bool { return len(r.await("parent", inspect.JobWaiting).Steps) == 2 })
		stop()
		must(t, r.dir.Erase("acme"))
		r.send(approved.To("parent", "yes"))
		r.start()
		if dead := r.await("parent", inspect.JobDead); !strings.Contains(dead.Error, "erased") || len(r.runsOf("parent")) > 0 {
			t.Errorf("it has run its refund, or died of %q", dead.Error)
		}
	})
}

func TestWithoutKeysAnInspectorShowsNothingAndSteersAll(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		flow.Handle(r.mux, func(ctx context.Context, j job) error {
			_, err := step.Do(ctx, "first", func(context.Context) (int, error) { return 1, nil })
			return errors.Join(err, j.SetResult(2), j.Checkpoint(ctx, 3), shareq.Permanent(errors.New("Mailbox full for "+j.Args)))
		})
		tracked.Handle(r.mux, r.note)
		r.send(of(flow, "ada", "acme"), of(flow, "bob", "acme"))
		r.start()
		r.await("ada", inspect.JobDead)
		r.await("bob", inspect.JobDead)

		blind, search := r.inspector(nil), inspect.Filter{ErrorText: "mailbox FULL for ada"}
		dead, err := blind.Job(t.Context(), "ada")
		must(t, err)
		if _, err := flow.Decode(dead.Message); err == nil || errors.Is(err, shareq.ErrUndecodable) {
			t.Errorf("decoding its message returned %v", err)
		}
		if !dead.Sealed || dead.Unopened == nil || dead.Error != "(sealed)" || dead.Result != nil || dead.LastCheckpoint != nil || dead.Steps[0].Result != nil {
			t.Errorf("without keys it is %+v", dead)
		}
		for in, want := range map[*inspect.Inspector]int{blind: 0, r.in: 1} {
			if found, _, err := in.Jobs(t.Context(), search, inspect.Page{}); err != nil || len(found) != want {
				t.Errorf("a search found %d, want %d: %v", len(found), want, err)
			}
			if groups, _, err := in.DeadLetterGroups(t.Context()); err != nil || len(groups) != 1 || groups[0].Pattern != "(sealed)" {
				t.Errorf("the groups are %+v: %v", groups, err)
			}
		}
		for letter, err := range shareq.ReadDeadLetters(t.Context(), r.Client, r.names.DeadLetters) {
			if err != nil || !letter.Sealed() || letter.Error != "(sealed)" {
				t.Errorf("a letter is %+v: %v", letter, err)
			}
		}
		if err := blind.Signal(t.Context(), "ada", "approved", []byte(`"yes"`)); err == nil {
			t.Error("it has sent a plain value to a sealed job")
		}
		if purged, err := blind.Purge(t.Context(), inspect.Filter{All: true}, inspect.ChangeOptions{}); err != nil || purged.Done != 2 {
			t.Errorf("it purged %+v: %v", purged, err)
		}

		must(t, r.in.PutSchedule(t.Context(), "report", shareq.Every(time.Hour), tracked.Spec("figures", shareq.Tenant("acme"))))
		schedule, err := blind.Schedule(t.Context(), "report")
		must(t, errors.Join(err, blind.PutSchedule(t.Context(), "report", shareq.Every(2*time.Hour), schedule.Spec())))
		id, err := blind.RunScheduleNow(t.Context(), "report")
		must(t, err)
		if run := r.await(id, inspect.JobSucceeded); !run.Sealed || r.runsOf(id)[0].Args != "figures" {
			t.Errorf("the schedule's job is %+v", run)
		}
		if schedule.Tenant = "zeta"; blind.PutSchedule(t.Context(), "report", shareq.Every(time.Hour), schedule.Spec()) == nil {
			t.Error("a sealed schedule was moved to another tenant")
		}
	})
}

func TestTheHookWaitsForTheKeyAndGetsAnOpenLetter(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		letters := make(chan shareq.DeadLetter, 9)
		r.cfg.HandleDeadLetter = func(_ context.Context, letter shareq.DeadLetter) error {
			letters <- letter
			return nil
		}
		tracked.Handle(r.mux, r.note)
		r.send(of(tracked, "late", "acme", shareq.Deadline(time.Now().Add(-time.Hour))))
		r.store.isDown.Store(true)
		r.start()
		kafkatest.Eventually(t, "the hook has no key", func() bool { return r.keyWaits() > 0 })
		r.store.isDown.Store(false)
		letter := kafkatest.Receive(t, "the letter", letters)
		if args, err := tracked.Decode(&letter.Message); err != nil || args != "late" {
			t.Errorf("the hook got %q: %v", args, err)
		}
	})
}

// A claim takes other bytes for progress, and would then never count a job's crashes.
func TestTheSameCheckpointIsSealedToTheSameBytes(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		tracked.Handle(r.mux, func(ctx context.Context, j job) error {
			return errors.Join(j.Checkpoint(ctx, 1), errors.New("no luck"))
		})
		r.send(of(tracked, "stuck", "acme"))
		r.start()
		r.await("stuck", inspect.JobDead)
		retry, _ := wire.ParseCopy(r.Records(r.names.Retry)[0])
		letter, _ := wire.ParseLetter(r.Records(r.names.DeadLetters)[0])
		if retry.Checkpoint == "" || retry.Checkpoint != letter.Checkpoint {
			t.Errorf("the checkpoints are %s and %s", retry.Checkpoint, letter.Checkpoint)
		}
	})
}

func TestNothingIsEnqueuedWithoutAKey(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		if _, err := shareq.NewQueue(r.Client, r.names.Queue, shareq.WithSeal(nil)); err == nil {
			t.Error("a queue took nil for keys")
		}
		_, err := r.queue.Send(t.Context(), of(tracked, "known", "acme"), of(tracked, "first", "acme").Then(of(tracked, "link", "new")))
		if err == nil || !strings.Contains(err.Error(), "shareq keys create") || len(r.Records(r.names.Queue)) > 0 {
			t.Errorf("Send returned %v", err)
		}
	})
}
