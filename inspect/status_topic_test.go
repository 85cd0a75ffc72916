package inspect

import (
	"context"
	"testing"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

// withStatusTopic returns a rig that is set up around an existing status topic.
func withStatusTopic(t *testing.T, settings ...string) *rig {
	t.Parallel()
	r := newRig(t, kafkatest.Start(t), Config{})
	r.kafka.CreateTopic(r.queue.Names.Status, 1, settings...)
	return r.setUp(1)
}

func (r *rig) awaitStatusSetting(name, value string) {
	r.t.Helper()
	kafkatest.Eventually(r.t, "the status topic has "+name+"="+value, func() bool {
		settings, err := admin.TopicSettings(r.t.Context(), r.queue.Client, r.queue.Names.Status)
		return err == nil && settings[name].Value == value
	})
}

func TestTheDoctorFixesWhatKeepsResultsPastTheirRetention(t *testing.T) {
	for name, c := range map[string]struct{ policy, segment, fixed, to string }{
		"compaction":    {policy: "compact,delete", segment: "3600000", fixed: "cleanup.policy", to: "delete"},
		"long segments": {policy: "delete", segment: "604800000", fixed: "segment.ms", to: "3600000"},
	} {
		t.Run(name, func(t *testing.T) {
			const aDay = "86400000"
			r := withStatusTopic(t, "cleanup.policy="+c.policy, "segment.ms="+c.segment, "retention.ms="+aDay)
			must(t, r.wantOnlyWarning("topic "+r.queue.Names.Status, "longer than retention.ms").Fix(t.Context()))
			r.awaitStatusSetting(c.fixed, c.to)
			r.awaitStatusSetting("retention.ms", aDay)
			kafkatest.Eventually(t, "nothing is wrong", func() bool { return len(r.troubles()) == 0 })
		})
	}
}

func TestAWorkerTurnsOffTheCompactionOfItsStatusTopic(t *testing.T) {
	r := withStatusTopic(t, "cleanup.policy=compact,delete")
	ran := make(chan struct{}, 9)
	r.enqueue(1)
	r.work(func(context.Context, shareq.Job[[]byte]) error { ran <- struct{}{}; return nil })
	kafkatest.Receive(t, "the job", ran)
	r.awaitStatusSetting("cleanup.policy", "delete")
}
