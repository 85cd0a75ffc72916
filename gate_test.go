package shareq_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

func TestABadRulePanicsAndSaysWhy(t *testing.T) {
	key := func(text string) string { return text }
	for want, declare := range map[string]func(){
		"must have 1 to 255 bytes, not 0":     func() { shareq.WithConcurrency(" ", key, 1) },
		"must have 1 to 255 bytes, not 256":   func() { shareq.WithRate(strings.Repeat("n", 256), key, 1, time.Second) },
		`"tenant" is 0, so no job would ever`: func() { shareq.WithConcurrency("tenant", key, 0) },
		"is 0s, which is not positive":        func() { shareq.WithRate("api", key, 1, 0) },
		"is -1s, which is negative":           func() { shareq.WithUnique(key, -time.Second) },
		"not between 0 and its most of 1s":    func() { shareq.WithDebounce(key, time.Minute, time.Second) },
		"type int, but the key of its unique rule takes string": func() {
			shareq.NewTask[int]("count", shareq.WithUnique(key, 0))
		},
		"type []uint8, but the key of its rate rule takes string": func() {
			shareq.NewMux().Register("raw", shareq.NewMux(), shareq.WithRate("api", key, 1, time.Second))
		},
	} {
		func() {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, want) {
					t.Errorf("got the panic %q, want %q", got, want)
				}
			}()
			declare()
		}()
	}
}

func TestADebouncedJobsRecordHasItsKey(t *testing.T) {
	kafka := kafkatest.Start(t)
	queue, err := shareq.NewQueue(kafka.Client, kafka.Topic(1))
	kafkatest.Must(t, err)
	task := shareq.NewTask[[]string]("index", shareq.WithDebounce(func(args []string) string { return args[0] }, 0, 0))
	var want []string
	for _, test := range []struct {
		args []string
		key  []shareq.EnqueueOption
		want string
	}{
		{[]string{"page"}, nil, "page"},
		{[]string{""}, nil, "-"},
		{[]string{"page"}, []shareq.EnqueueOption{shareq.Key("own")}, "own"},
		{nil, nil, "id"}, // the key function panics
	} {
		opts := append([]shareq.EnqueueOption{shareq.ID("id")}, test.key...)
		_, err := task.Enqueue(t.Context(), queue, test.args, opts...)
		kafkatest.Must(t, err)
		_, err = queue.Send(t.Context(), task.Spec(test.args, opts...))
		kafkatest.Must(t, err)
		want = append(want, test.want, test.want)
	}
	for i, record := range kafka.Records(queue.Name()) {
		if key := string(record.Key); key != want[i] {
			t.Errorf("record %d has the key %q, want %q", i, key, want[i])
		}
	}
}
