package shareq_test

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

func TestABatchIsItsMembersAndThenItsCallback(t *testing.T) {
	c := kafkatest.Start(t)
	queue := queueOn(t, c.Client, c.Topic(1))
	members := []shareq.Spec{rawTask.Spec([]byte("a")), rawTask.Spec([]byte("b"), shareq.ID("own")).Then(rawTask.Spec([]byte("c")))}
	id, err := queue.SendBatch(t.Context(), " b ", slices.Values(members), rawTask.Spec([]byte("d")))
	kafkatest.Must(t, err)
	checkEqual(t, "b/callback", id)
	var lines [][]string
	for _, record := range c.Records(queue.Name()) {
		lines = append(lines, recordLines(record))
	}
	const link = `{"key":"b3duL3RoZW4vMQ==","value":"Yw==","headers":[{"name":"shareq-kind","value":"cmF3"},{"name":"shareq-id","value":"b3duL3RoZW4vMQ=="}]}`
	checkEqual(t, [][]string{
		{"b/0", "a", "shareq-kind:raw", "shareq-id:b/0", "shareq-batch:b", "shareq-batch-index:0"},
		{"own", "b", "shareq-kind:raw", "shareq-id:own", "shareq-batch:b", "shareq-batch-index:1", "shareq-then:" + link},
		{"b/callback", "d", "shareq-kind:raw", "shareq-id:b/callback", "shareq-batch:b", "shareq-batch-size:2"},
	}, lines)
}

func TestMembersAreSentAsTheyComeAndABadOneKeepsTheCallbackBack(t *testing.T) {
	c := kafkatest.Start(t)
	queue := queueOn(t, c.Client, c.Topic(1))
	const good = 5001
	_, err := queue.SendBatch(t.Context(), "b", slices.Values(append(slices.Repeat([]shareq.Spec{rawTask.Spec(nil)}, good), shareq.Spec{})), rawTask.Spec(nil))
	if err == nil || !strings.Contains(err.Error(), "send it again") {
		t.Errorf("got %v", err)
	}
	records := c.Records(queue.Name())
	checkEqual(t, "b/"+strconv.Itoa(good-2), string(records[len(records)-1].Key))
}

func TestABadBatchOrChainSendsNothing(t *testing.T) {
	c := kafkatest.Start(t)
	queue, good := queueOn(t, c.Client, c.Topic(1)), rawTask.Spec(nil)
	for want, bad := range map[string]struct {
		id               string
		member, callback shareq.Spec
	}{
		"1 to 200 bytes, not 0":   {" ", good, good},
		"1 to 200 bytes, not 201": {strings.Repeat("b", 201), good, good},
		"in the callback":         {"b", good, good.Then(shareq.Spec{})},
		"the ID option":           {"b", good, rawTask.Spec(nil, shareq.ID("own"))},
		"arguments small":         {"b", good.Then(rawTask.Spec(make([]byte, 64<<10))), good},
		"give the link an ID":     {"b", rawTask.Spec(nil, shareq.ID(strings.Repeat("i", 255))).Then(good), good},
	} {
		if _, err := queue.SendBatch(t.Context(), bad.id, slices.Values([]shareq.Spec{bad.member}), bad.callback); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	checkEqual(t, 0, len(c.Records(queue.Name())))
}

// headers returns n options that each add one.
func headers(n int) []shareq.EnqueueOption {
	return slices.Repeat([]shareq.EnqueueOption{shareq.Header("h", "")}, n)
}

func TestWhatCouldNeverRunIsRefusedBeforeAnyMemberIsSent(t *testing.T) {
	t.Parallel()
	c := kafkatest.Start(t)
	topic, good := c.Topic(1, "max.message.bytes=100000"), rawTask.Spec(nil)
	inHours := func(n time.Duration) time.Time { return time.Now().Add(n * time.Hour) }
	padding := shareq.WithEnqueueHook(func(_ context.Context, record *kgo.Record) func(error) {
		if string(record.Value) == "pad" {
			record.Headers = append(record.Headers, kgo.RecordHeader{Key: "padding", Value: make([]byte, 64<<10)})
		}
		return nil
	})
	queue := queueOn(t, c.Client, topic, padding)
	for name, bad := range map[string]struct {
		member, callback shareq.Spec
		want             string
	}{
		"callback over the client's limit": {good, rawTask.Spec(make([]byte, 2<<20)), "MESSAGE_TOO_LARGE"},
		"callback over the topic's limit":  {good, rawTask.Spec(incompressible(200_000)[0]), "max.message.bytes"},
		"callback over shareq's limit":     {good, rawTask.Spec(make([]byte, 17<<20)), "over the limit"},
		"callback that a hook enlarges":    {good, rawTask.Spec([]byte("pad")), "over the limit"},
		"callback with no room for counts": {good, rawTask.Spec(nil, headers(252)...), "257 headers"},
		"callback with a large link":       {good, good.Then(rawTask.Spec(make([]byte, 64<<10))), "arguments small"},
		"member over the client's limit":   {rawTask.Spec(make([]byte, 2<<20)), good, "MESSAGE_TOO_LARGE"},
		"link with no room for the rest":   {good, good.Then(rawTask.Spec(nil, headers(254)...)).Then(good), "257 headers"},
		"link with no room for its batch":  {good.Then(rawTask.Spec(nil, headers(253)...)), good, "257 headers"},
		"link that is due too late": {
			rawTask.Spec(nil, shareq.At(inHours(2))).Then(rawTask.Spec(nil, shareq.After(time.Hour))).
				Then(rawTask.Spec(nil, shareq.Deadline(inHours(3).Add(-time.Minute)))),
			good, "after its deadline",
		},
	} {
		before := len(c.Records(topic))
		_, err := queue.SendBatch(t.Context(), "b", slices.Values([]shareq.Spec{good, bad.member}), bad.callback)
		if sent := len(c.Records(topic)) - before; sent > 0 || err == nil || !strings.Contains(err.Error(), bad.want) {
			t.Errorf("%s: %d jobs were sent, and the error is %v; want %q", name, sent, err, bad.want)
		}
	}
}

func TestWhatJustFitsIsSent(t *testing.T) {
	t.Parallel()
	c := kafkatest.Start(t)
	queue, good := queueOn(t, c.Client, c.Topic(1, "max.message.bytes=100000")), rawTask.Spec(nil)
	member := rawTask.Spec(nil, shareq.After(time.Hour)).Then(rawTask.Spec(nil, headers(252)...))
	for _, callback := range []shareq.Spec{
		rawTask.Spec(make([]byte, 500_000)), // once it is compressed
		rawTask.Spec(incompressible(99_000)[0]),
		rawTask.Spec(nil, headers(251)...),
		good.Then(rawTask.Spec(nil, headers(254)...)),
		rawTask.Spec(nil, shareq.After(time.Hour)).Then(rawTask.Spec(nil, shareq.Deadline(time.Now().Add(2*time.Hour)))),
	} {
		_, err := queue.SendBatch(t.Context(), "b", slices.Values([]shareq.Spec{member}), callback)
		kafkatest.Must(t, err)
	}
	checkEqual(t, 10, len(c.Records(queue.Name())))
}

func TestHooksSeeACallbackOnceAndAreToldIfItIsKeptBack(t *testing.T) {
	t.Parallel()
	c := kafkatest.Start(t)
	var failed []bool
	queue := queueOn(t, c.Client, c.Topic(1), shareq.WithEnqueueHook(func(_ context.Context, record *kgo.Record) func(error) {
		if string(record.Key) != "b/callback" {
			return nil
		}
		return func(err error) { failed = append(failed, err != nil) }
	}))
	for _, member := range []shareq.Spec{rawTask.Spec(nil), {}} {
		_, _ = queue.SendBatch(t.Context(), "b", slices.Values([]shareq.Spec{member}), rawTask.Spec(nil)) // the hook has the result
	}
	checkEqual(t, []bool{false, true}, failed)
}
