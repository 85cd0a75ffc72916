package worker_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

func TestAWorkerWhoseTopicIsDeletedRecoversOrIsNotLive(t *testing.T) {
	for _, suffix := range []string{"retry", "timers"} {
		t.Run(suffix, func(t *testing.T) {
			withRig(t, 1, func(t *testing.T, r *rig) {
				r.cfg.ShutdownTimeout = time.Millisecond
				topic := r.cfg.Queue + "." + suffix
				var succeeded atomic.Int32
				w := r.start(stepMux(func(_ context.Context, job stepJob) error {
					if job.Attempt == 1 {
						return shareq.RetryAfter(nil, 1100*time.Millisecond) // long enough to pass through both topics
					}
					succeeded.Add(1)
					return nil
				}))
				r.add("before", 1)
				r.drain()

				r.DeleteTopic(topic)
				before := succeeded.Load()
				r.add("after", 1)
				kafkatest.Eventually(t, "the job has been retried, or liveness names "+topic, func() bool {
					answer := askProbe(w.Liveness())
					return succeeded.Load() > before || (strings.HasPrefix(answer, "503") && strings.Contains(answer, topic))
				})
			})
		})
	}
}
