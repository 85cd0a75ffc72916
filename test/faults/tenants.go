package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/partlog"
	"github.com/shareq-go/shareq/test/checker"
	"github.com/shareq-go/shareq/test/workload"
)

const scheduleName = "stored"

// changeTenancy sets a weight, sets a limit, and puts or deletes a schedule, every two seconds until over ends.
func (t *trial) changeTenancy(ctx, over context.Context) (err error) {
	in, random := t.load.inspector, rand.New(rand.NewPCG(t.seed, 2))
	for put := 1; err == nil && idle.Sleep(over, 2*time.Second); put++ {
		tenant, weight := strconv.Itoa(1+random.IntN(3)), 1+random.IntN(5)
		// No job costs more than this number, and it is no more than the code's, to which the checker holds every run.
		key, limit := strconv.Itoa(random.IntN(100)), workload.MostAtOnce
		err = persist(ctx, func(ctx context.Context) error {
			return errors.Join(in.SetWeight(ctx, tenant, weight), in.SetLimit(ctx, workload.CostlyLimits[1], key, limit))
		})
		if put%5 == 0 {
			err = errors.Join(err, t.deleteSchedule(ctx))
			continue
		}
		change := checker.ScheduleChange{Name: scheduleName, Put: put, Interval: time.Duration(1+put/3%2) * time.Second, Began: time.Now()}
		err = errors.Join(err, persist(ctx, func(ctx context.Context) error {
			return in.PutSchedule(ctx, scheduleName, shareq.Every(change.Interval), t.load.tasks.Bystander.Spec(workload.Plan{Put: put}))
		}))
		change.Confirmed = time.Now()
		t.scheduleChanges = append(t.scheduleChanges, change)
	}
	return errors.Join(err, t.deleteSchedule(ctx))
}

func (t *trial) deleteSchedule(ctx context.Context) error {
	began := time.Now()
	err := persist(ctx, func(ctx context.Context) error {
		if err := t.load.inspector.DeleteSchedule(ctx, scheduleName); !errors.Is(err, inspect.ErrUnknownSchedule) { // or else an earlier try arrived
			return err
		}
		return nil
	})
	t.scheduleChanges = append(t.scheduleChanges, checker.ScheduleChange{Name: scheduleName, Began: began, Confirmed: time.Now()})
	return err
}

func (t *trial) checkTicks(ctx context.Context) error {
	var retries []*kgo.Record
	for record, err := range kafkalog.Topic(ctx, t.cluster.client, t.names.Retry) {
		if err != nil {
			return err
		}
		if _, isTick := checker.TickOf(record); isTick {
			retries = append(retries, partlog.Clone(record))
		}
	}
	if len(retries) == 0 {
		return errors.New("no stored schedule has ticked")
	}
	_, err := checker.CheckTicks(retries, t.scheduleChanges)
	return err
}
