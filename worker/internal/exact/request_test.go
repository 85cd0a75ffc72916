package exact

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/calendar"
	"github.com/shareq-go/shareq/internal/control"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/test/sim"
	"github.com/shareq-go/shareq/test/workload"
)

// request is a producer or an operator, whom no fault reaches.
func (w *world) request(r sim.Request, queue *shareq.Queue) {
	tenant, ends := control.Match{Header: sim.Tenant}, []kafkalog.Ends{w.topics[w.names.Queue].ends()}
	switch r.Kind {
	case sim.Enqueue, sim.Signal, sim.SendBatch:
		w.enqueue(r, queue)
	case sim.Cancel:
		w.order(control.Cancel(control.Match{ID: strconv.Itoa(int(w.ID(r.Jobs[0].Job)))}, ends, "", w.now))
		for _, p := range r.Jobs {
			w.record(workload.Event{Type: workload.Withdrawn, Job: p.Job})
		}
	case sim.PauseTenant:
		w.order(control.Pause(tenant, w.now))
		w.record(workload.Event{Type: workload.TenantPaused})
	case sim.ResumeTenant:
		w.record(workload.Event{Type: workload.TenantResumed})
		w.order(control.Resume(tenant))
	case sim.PauseQueue:
		w.order(control.Pause(control.Match{}, w.now))
	case sim.ResumeQueue:
		w.order(control.Resume(control.Match{}))
	case sim.SetLimit:
		id := rule.ID{Type: rule.Concurrency + rule.Type(slices.Index(workload.CostlyLimits[:], r.Name)), Name: r.Name}
		w.store(w.names.Gates, wait.Override{Rule: id, Key: r.Key, Number: r.Number}.Record(sim.OwnPartitions))
	case sim.SetWeight:
		w.store(w.names.Gates, wait.Override{Rule: rule.Fairness().ID, Key: r.Name, Number: r.Number}.Record(sim.OwnPartitions))
	case sim.PutSchedule, sim.DeleteSchedule:
		w.changeSchedule(r)
	}
}

func (w *world) changeSchedule(r sim.Request) {
	records := wait.ScheduleTombstones(r.Name)
	if r.Kind == sim.PutSchedule {
		args, _ := json.Marshal(r.Jobs[0]) // a plan always encodes
		job := &kgo.Record{Value: args, Headers: []kgo.RecordHeader{{Key: wire.HeaderKind, Value: []byte(w.tasks.Bystander.Kind())}}}
		records = []*kgo.Record{wait.Definition{Name: r.Name, Times: calendar.Every(r.Interval()).Times, At: w.now, Job: job}.Record()}
	}
	for _, record := range records {
		record.Partition = wait.SchedulePartition(r.Name, sim.OwnPartitions)
		w.store(w.names.Timers, record)
	}
	w.history.note(w.now, "%s has the interval %v, and the job %v", r.Name, r.Interval(), r.Jobs)
	w.result.ScheduleChanges = append(w.result.ScheduleChanges, r.Change(w.now, w.now))
}

func (w *world) store(topic string, record *kgo.Record) {
	record.Timestamp = w.now.Truncate(time.Millisecond)
	w.append(w.topics[topic], record)
}

func (w *world) order(record *kgo.Record) {
	record.Partition = control.Orders
	w.store(w.names.Control, record)
}

func (w *world) enqueue(r sim.Request, queue *shareq.Queue) {
	specs, entries := w.Specs(r, w.now)
	for i, spec := range specs {
		record, _, err := spec.Record(context.Background(), queue)
		if err != nil {
			w.fail("cannot build a job's record: %v", err)
			return
		}
		if r.Kind == sim.SendBatch {
			placeInBatch(record, strconv.Itoa(int(r.Jobs[len(r.Jobs)-1].Job)), i)
		}
		record.Timestamp = w.now.Truncate(time.Millisecond)
		record.Partition = wire.UsualPartition(record, sim.QueuePartitions)
		w.append(w.topics[w.names.Queue], record)
	}
	for _, e := range entries {
		w.record(e)
	}
}

// placeInBatch does to a member's or the callback's record what SendBatch does.
func placeInBatch(record *kgo.Record, batch string, index int) {
	place := kgo.RecordHeader{Key: wire.HeaderBatchIndex, Value: []byte(strconv.Itoa(index))}
	if index == workload.BatchMembers {
		place.Key, record.Key = wire.HeaderBatchSize, []byte(batch+"/callback")
		id := slices.IndexFunc(record.Headers, func(h kgo.RecordHeader) bool { return h.Key == wire.HeaderID })
		record.Headers[id].Value = record.Key
	}
	record.Headers = append(record.Headers, kgo.RecordHeader{Key: wire.HeaderBatch, Value: []byte(batch)}, place)
}
