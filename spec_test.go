package shareq_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

func TestSendTakesMixedKindsWithOptionsForEach(t *testing.T) {
	c := kafkatest.Start(t)
	queue := queueOn(t, c.Client, c.Topic(1), shareq.WithEnqueueHook(func(_ context.Context, record *kgo.Record) func(error) {
		record.Value[0]++
		return nil
	}))
	args := []byte("a")
	again := rawTask.Spec(args, shareq.Key("k"), shareq.Header("tenant", "7"))
	clear(args)
	ids, err := queue.Send(t.Context(), shareq.NewTask[int]("count").Spec(1, shareq.ID("first")), again, again)
	kafkatest.Must(t, err)
	records := c.Records(queue.Name())
	checkEqual(t, []string{"first", "2", "shareq-kind:count", "shareq-id:first"}, recordLines(records[0]))
	for i := 1; i <= 2; i++ {
		checkEqual(t, []string{"k", "b", "shareq-kind:raw", "shareq-id:" + ids[i], "tenant:7"}, recordLines(records[i]))
	}
	if ids[0] != "first" || ids[1] == ids[2] {
		t.Errorf("ids = %v", ids)
	}
}

func TestOneBadSpecSendsNothing(t *testing.T) {
	c := kafkatest.Start(t)
	queue := queueOn(t, c.Client, c.Topic(1))
	for want, bad := range map[string]shareq.Spec{
		"Task.Spec":            {},
		"encode the arguments": shareq.NewTask[chan int]("k").Spec(nil),
		"an id must have":      rawTask.Spec(nil, shareq.ID(" ")),
	} {
		ids, err := queue.Send(t.Context(), rawTask.Spec([]byte("a")), bad)
		if ids != nil || err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "index 1") {
			t.Errorf("got %v, %v; want %q", ids, err, want)
		}
	}
	checkEqual(t, 0, len(c.Records(queue.Name())))
}

func TestSendSaysWhichJobsFailed(t *testing.T) {
	c := kafkatest.Start(t)
	ids, err := queueOn(t, c.Client, c.Topic(1)).Send(t.Context(), rawTask.Spec(make([]byte, 2<<20)), rawTask.Spec([]byte("a")))
	if partial, ok := errors.AsType[*shareq.EnqueueError](err); !ok || len(ids) != 2 || partial.Errs[0] == nil || partial.Errs[1] != nil {
		t.Errorf("got %v, %v", ids, err)
	}
}

func TestWhatABulkHandlersErrorMeansForAJob(t *testing.T) {
	snooze := shareq.JobErrors{shareq.Snooze(1)}
	for i, c := range []struct {
		err  error
		want shareq.Outcome
	}{
		{nil, shareq.Succeeded},
		{shareq.JobErrors{nil}, shareq.Succeeded},
		{snooze, shareq.Snoozed},
		{fmt.Errorf("insert: %w", snooze), shareq.Snoozed},
		{shareq.Permanent(snooze), shareq.Rejected},
		{shareq.JobErrors{nil, nil}, shareq.Failed},
		{shareq.JobErrors(nil), shareq.Succeeded},
		{shareq.JobErrors{}, shareq.Succeeded},
		{errors.Join(shareq.JobErrors{nil}, nil), shareq.Succeeded},
		{errors.Join(shareq.JobErrors{nil}, errors.New("the commit failed")), shareq.Failed},
		{fmt.Errorf("%w, after %w", errors.New("the commit failed"), shareq.JobErrors(nil)), shareq.Failed},
	} {
		mux := shareq.NewMux()
		rawTask.HandleMany(mux, shareq.Bulk{Size: 10}, func(context.Context, []shareq.Job[[]byte]) error { return c.err })
		if got, _ := shareq.OutcomeOf(mux.Handle(t.Context(), &shareq.Message{Kind: "raw"})); got != c.want {
			t.Errorf("case %d: %v, want %v", i, got, c.want)
		}
	}
}
