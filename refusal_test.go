package shareq_test

import (
	"context"
	"errors"
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

type private struct{ to string }

func checkRefused[T any](t *testing.T, queue *shareq.Queue, args T) {
	t.Helper()
	task := shareq.NewTask[T]("k")
	_, err := task.Enqueue(t.Context(), queue, args)
	checkError(t, err, "has no exported field")
	_, _, err = task.Record(t.Context(), queue, args)
	checkError(t, err, "has no exported field")
	checkError(t, task.Schedule(shareq.NewMux(), "tick", shareq.Every(time.Hour), args), "has no exported field")
}

func TestArgumentsThatJSONWouldLeaveOutAreRefused(t *testing.T) {
	c := kafkatest.Start(t)
	queue := queueOn(t, c.Client, c.Topic(1))
	ada := private{to: "ada"}
	checkRefused(t, queue, ada)
	checkRefused(t, queue, &ada)
	checkRefused(t, queue, []private{ada})
	checkRefused(t, queue, map[string]*private{"a": &ada})
	checkRefused(t, queue, struct{ private }{ada})
	checkRefused(t, queue, struct{ User private }{ada})
	checkEqual(t, 0, len(c.Records(queue.Name())))
}

func TestUnexportedFieldsAreFineWhereJSONHasTheArguments(t *testing.T) {
	type tree struct {
		Children []tree
		Name     string
		visited  bool
	}
	roundTrip(t, tree{Name: "a", visited: true}, `{"Children":null,"Name":"a"}`)
	roundTrip(t, struct{ order }{order{Number: 1}}, `{"Number":1}`)
	roundTrip(t, failedAt, `"2030-01-02T16:00:00Z"`)
	roundTrip(t, big.NewInt(7), `7`)
	roundTrip(t, new(emptypb.Empty), `{}`)
}

func TestRecordRefusesWhatEnqueueDoes(t *testing.T) {
	c := kafkatest.Start(t)
	topic := c.Topic(1)
	var reported error
	hook := shareq.WithEnqueueHook(func(context.Context, *kgo.Record) func(error) {
		return func(err error) { reported = err }
	})
	limitTopic := kgo.ProducerBatchMaxBytesFn(func(name string) int32 {
		if name == topic {
			return 1000
		}
		return 1 << 20
	})
	for _, limit := range []struct {
		client       *kgo.Client
		fits, tooBig int
	}{{c.Client, 999_000, 2 << 20}, {c.NewClient(limitTopic), 820, 860}, {c.NewClient(kgo.MaxBufferedBytes(1000)), 900, 950}} {
		queue := queueOn(t, limit.client, topic, hook)
		for size, want := range map[int]error{limit.fits: nil, limit.tooBig: kerr.MessageTooLarge} {
			_, enqueueErr := rawTask.Enqueue(t.Context(), queue, make([]byte, size))
			_, _, recordErr := rawTask.Record(t.Context(), queue, make([]byte, size))
			if !errors.Is(enqueueErr, want) || !errors.Is(recordErr, want) || !errors.Is(reported, want) {
				t.Errorf("%d bytes: Enqueue gave %v, Record %v, and its hook got %v; want %v", size, enqueueErr, recordErr, reported, want)
			}
		}
	}
}

func TestAStepPastTheEndOfTheWeekCountsSundayOnce(t *testing.T) {
	for field, want := range map[string]string{
		"FRI-mon/2": "Fri Sun", "5-1/2": "Fri Sun", "sat-tue/2": "Sat Mon", "thu-wed/3": "Thu Sun Wed", "7-3/2": "Sun Tue",
		"wed,fri-tue/2": "Fri Sun Tue Wed", "fri-mon": "Fri Sat Sun Mon", "fri-sun/2": "Fri Sun", "mon-fri/2": "Fri Mon Wed", "*/3": "Sat Sun Wed",
	} {
		next := nextOf(t, shareq.Cron("10 4 * * "+field, nil))
		thursday := time.Date(2027, 1, 7, 0, 0, 0, 0, time.UTC)
		var days []string
		for tick := next(thursday); tick.Before(thursday.AddDate(0, 0, 7)); tick = next(tick) {
			days = append(days, tick.Format("Mon"))
		}
		if got := strings.Join(days, " "); got != want {
			t.Errorf("%s ticks on %s, want %s", field, got, want)
		}
	}
}
