package inspect

import (
	"context"
	"strings"
	"testing"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

func (r *rig) wantOnlyWarning(subject, detail string) Finding {
	r.t.Helper()
	r.awaitFinding(SeverityWarning, detail)
	troubles := r.troubles()
	if len(troubles) != 1 || troubles[0].Subject != subject {
		r.t.Fatalf("the findings are %+v", troubles)
	}
	return troubles[0]
}

func TestTombstonesOfTimersAreKeptForADay(t *testing.T) {
	r := readyRig(t)
	settings, err := admin.TopicSettings(t.Context(), r.queue.Client, r.queue.Names.Timers)
	must(t, err)
	if kept := settings.Int("delete.retention.ms"); kept != int(day.Milliseconds()) {
		t.Fatalf("they are kept for %d ms", kept)
	}
	must(t, admin.SetTopicSetting(t.Context(), r.queue.Client, r.queue.Names.Timers, "delete.retention.ms", "3600000")) // as the first release chose
	must(t, r.wantOnlyWarning("topic "+r.queue.Names.Timers, "less than a day").Fix(t.Context()))
	kafkatest.Eventually(t, "the fix has taken effect", func() bool { return len(r.troubles()) == 0 })
}

func TestRetentionOfNoBytesIsFound(t *testing.T) {
	r := readyRig(t)
	must(t, admin.SetTopicSetting(t.Context(), r.queue.Client, r.queue.Names.Queue, "retention.bytes", "0"))
	if found := r.wantOnlyWarning("topic "+r.queue.Names.Queue, "retention.bytes=0 removes"); !strings.Contains(found.Remedy, "retention.bytes=-1") {
		t.Errorf("the remedy is %q", found.Remedy)
	}
}

func TestAnEmptyCleanupPolicyLosesNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, kafkatest.Start(t), Config{})
	r.kafka.CreateTopic(r.queue.Names.Queue, 1, "cleanup.policy=", "retention.ms=60000", "retention.bytes=0")
	for _, topic := range r.queue.Names.WorkerTopics()[:2] { // those of retries and timers
		r.kafka.CreateTopic(topic.Name, 1, "cleanup.policy=", "max.message.bytes="+topic.Settings["max.message.bytes"])
	}
	if troubles := r.setUp(0).troubles(); len(troubles) != 1 || troubles[0].Severity != SeverityWarning || !strings.Contains(troubles[0].Detail, "keeps every timer") {
		t.Fatalf("the findings are %+v", troubles)
	}

	ran := make(chan struct{}, 9)
	r.enqueue(1)
	r.work(func(context.Context, shareq.Job[[]byte]) error { ran <- struct{}{}; return nil })
	kafkatest.Receive(t, "the job", ran)
}
