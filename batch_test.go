package shareq_test

import (
	"slices"
	"strconv"
	"strings"
	"testing"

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
