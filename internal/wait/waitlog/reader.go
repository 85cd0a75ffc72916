// Package waitlog looks at the timers and the gates from outside, with the machine that their owners use.
package waitlog

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/partlog"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wire"
)

// Reader answers one who asks about a topic of waits often: it keeps the indexes, and reads only
// what is new. After an error, the next call goes on from there. It is not safe for concurrent use.
type Reader struct {
	Client *kgo.Client
	Topic  string
	Holds  wait.Topic
	// Orders, if set, makes the jobs that are resumed or cancelled count as due. [Reader.Review] must be told of its changes.
	Orders wait.Orders

	mirror  kafkalog.Mirror[partition]
	changes wait.Changes
}

// partition is what a Reader keeps of one.
type partition struct {
	*wait.Machine
	number    int32
	schedules wait.Schedules
	digests   digests
	links     linkIDs
}

// Review has the next count look at the waits that some changes may be about.
func (r *Reader) Review(changes wait.Changes) { r.changes.Add(changes) }

func (r *Reader) catchUp(ctx context.Context) ([]*partition, error) {
	empty := func(number int32) *partition {
		cfg := wait.Config{Topic: r.Holds, Partition: number, Orders: r.Orders, Observes: true}
		return &partition{Machine: wait.New(cfg), number: number, schedules: wait.Schedules{}, links: linkIDs{}}
	}
	return r.mirror.CatchUp(ctx, r.Client, r.Topic, empty, func(p *partition, raw *kgo.Record) {
		p.Apply(raw)
		p.schedules.Apply(raw)
	})
}

func (r *Reader) pick(ctx context.Context, p *partition, offsets []int64, visit func(*kgo.Record)) error {
	for raw, err := range kafkalog.Pick(ctx, r.Client, r.Topic, p.number, offsets) {
		if err != nil {
			return err
		}
		visit(raw)
	}
	return nil
}

// Counts is the waits of a whole topic. A job that was sent from a gate a moment ago still counts as due.
type Counts struct {
	wait.Counts
	OldestDue time.Duration // of the timers
}

// Count counts the waits.
func (r *Reader) Count(ctx context.Context) (sum Counts, err error) {
	now := time.Now()
	partitions, err := r.catchUp(ctx)
	if err != nil {
		return Counts{}, err
	}
	for _, p := range partitions {
		if !r.changes.IsEmpty() {
			if err := r.pick(ctx, p, p.Affected(r.changes), p.Reconsider); err != nil {
				return Counts{}, err
			}
		}
		sum.Add(p.Counts(now))
		sum.OldestDue = max(sum.OldestDue, p.OldestDue(now))
	}
	r.changes = wait.Changes{}
	return sum, nil
}

// Count counts a topic's waits once.
func Count(ctx context.Context, client *kgo.Client, topic string, holds wait.Topic) (wait.Counts, error) {
	counts, err := (&Reader{Client: client, Topic: topic, Holds: holds}).Count(ctx)
	return counts.Counts, err
}

// find shows visit the records whose job may have an id, or a later link that has.
func (r *Reader) find(ctx context.Context, id string, visit func(*partition, *kgo.Record)) error {
	var ids wire.IDSet
	ids.Add(id)
	partitions, err := r.catchUp(ctx)
	for _, p := range partitions {
		var refs []wait.Ref
		p.links.dropStale(p.Machine)
		for w := range p.All() {
			if ids.MayHave(w.Tag) || (w.Tag.HasLinks() && p.links.mayHave(w.Ref, id)) {
				refs = append(refs, w.Ref)
			}
		}
		err = cmp.Or(err, r.pick(ctx, p, wait.Offsets(refs), func(raw *kgo.Record) {
			p.links.learn(raw, r.Holds)
			visit(p, raw)
		}))
	}
	return err
}

// FindTimers shows visit the timers whose job may have an id, or a later link that has. Their bytes are not its to keep.
func (r *Reader) FindTimers(ctx context.Context, id string, visit func(wait.StoredTimer)) error {
	return r.find(ctx, id, func(_ *partition, raw *kgo.Record) {
		if t, ok := wait.TimerOf(raw); ok {
			visit(t)
		}
	})
}

// FindEntries is [Reader.FindTimers] for the waiters and holders of gates.
func (r *Reader) FindEntries(ctx context.Context, id string, visit func(wait.StoredEntry)) error {
	return r.find(ctx, id, func(p *partition, raw *kgo.Record) {
		if e, ok := p.Entry(raw); ok {
			visit(e)
		}
	})
}

// Schedules returns the schedules that any owner has run, by name.
func (r *Reader) Schedules(ctx context.Context) ([]wait.Schedule, error) {
	partitions, err := r.catchUp(ctx)
	if err != nil {
		return nil, err
	}
	all := wait.Schedules{}
	for _, p := range partitions {
		// After partitions were added, a schedule can be in two until its owner has moved it.
		for name, schedule := range p.schedules {
			order := schedule.Since.Compare(all[name].Since)
			isHome := partlog.PartitionOf(wait.TickKey(name), len(partitions)) == p.number
			if !schedule.Since.IsZero() && (order > 0 || (order == 0 && isHome)) {
				all[name] = schedule
			}
		}
	}
	return slices.SortedFunc(maps.Values(all), func(a, b wait.Schedule) int { return strings.Compare(a.Name, b.Name) }), nil
}
