package step_test

import (
	"context"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/step"
)

func TestAJobThatWakesDoesNotWaitForABacklogOfLongJobs(t *testing.T) {
	t.Parallel()
	const backlog, length = 200, 1500 * time.Millisecond // longer than a fetched job waits for a slot
	for _, slots := range []int{1, 3} {
		t.Run(strconv.Itoa(slots), func(t *testing.T) {
			withRig(t, func(t *testing.T, r *rig) {
				var plainStarts atomic.Int64
				plain.Handle(r.mux, func(ctx context.Context, _ job) error {
					plainStarts.Add(1)
					idle.Sleep(ctx, length)
					return nil
				})
				flood := func(ctx context.Context) error {
					specs := make([]shareq.Spec, backlog)
					for i := range specs {
						specs[i] = plain.Spec("")
					}
					_, err := r.queue.Send(ctx, specs...)
					return err
				}
				ended := make(chan int64, 1)
				flow.Handle(r.mux, func(ctx context.Context, _ job) error {
					err := step.Run(ctx, "flood", flood)
					for i := 0; i < 2 && err == nil; i++ {
						err = step.Sleep(ctx, strconv.Itoa(i), time.Second)
					}
					if err == nil {
						ended <- plainStarts.Load()
					}
					return err
				})
				r.cfg.Concurrency = slots
				r.start()
				r.send(order("o"))
				if starts := kafkatest.Receive(t, "the job's end", ended); starts > backlog/10 {
					t.Errorf("%d plain jobs started before it had woken twice", starts)
				}
			})
		})
	}
}
