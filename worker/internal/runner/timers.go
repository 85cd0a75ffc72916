package runner

import (
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/registry"
	"github.com/shareq-go/shareq/internal/timer"
	"github.com/shareq-go/shareq/internal/wire"
)

// newOwner returns this worker's share in firing the group's timers.
func (r *Runner) newOwner() (*timer.Owner, error) {
	var periodic []timer.Periodic
	for _, p := range r.cfg.Periodic {
		periodic = append(periodic, timer.Periodic{Name: p.Name, Next: p.Next, Record: func(tick time.Time) *kgo.Record {
			return periodicJob(p, tick).Record(r.cfg.Names.Retry)
		}})
	}
	return timer.NewOwner(timer.OwnerConfig{
		Kafka: r.cfg.Kafka.Shared, Control: r.control, Topic: r.cfg.Names.Timers, Group: r.cfg.Names.Timers, Target: r.cfg.Names.Retry,
		Periodic: periodic, Orders: &r.orders.view, Logger: r.cfg.Log,
		Malformed: func(raw *kgo.Record, err error) *kgo.Record {
			job, _ := wire.ParseJob(raw) // it is kept as it is, whatever it is
			letter := wire.Copy{Job: job, Verdict: string(shareq.ReasonMalformed), Error: "unreadable timer: " + err.Error()}
			return letter.Record(r.cfg.Names.Retry)
		},
		OnFire: r.metrics.TimerFired, Memory: r.ownerMemory(), Owners: r.cfg.Queues,
	})
}

func periodicJob(p registry.Schedule, tick time.Time) *wire.Copy {
	id := []byte(p.Name + "@" + string(wire.FormatTime(tick)))
	headers := []kgo.RecordHeader{{Key: wire.HeaderKind, Value: []byte(p.Kind)}, {Key: wire.HeaderID, Value: id}}
	return &wire.Copy{Job: wire.Job{Key: id, Value: p.Value, Headers: headers, Due: tick, EnqueuedAt: tick}}
}
