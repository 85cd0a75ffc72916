// Package waitlog looks at the timers and the gates from outside, with the machine that their owners use.
package waitlog

import (
	"cmp"
	"context"
	"hash/maphash"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/journal"
	"github.com/shareq-go/shareq/internal/kafkalog"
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
	kinds     kindHashes
	links     linkIDs
}

// Review has the next call look at the waits that some changes may be about.
func (r *Reader) Review(changes wait.Changes) { r.changes.Add(changes) }

func (r *Reader) catchUp(ctx context.Context) ([]*partition, error) {
	empty := func(number int32) *partition {
		cfg := wait.Config{Topic: r.Holds, Partition: number, Orders: r.Orders, Observes: true}
		return &partition{Machine: wait.New(cfg), number: number, schedules: wait.Schedules{}, links: linkIDs{}}
	}
	partitions, err := r.mirror.CatchUp(ctx, r.Client, r.Topic, empty, func(p *partition, raw *kgo.Record) {
		p.Apply(raw)
		p.schedules.Apply(raw)
	})
	if err != nil || r.changes.IsEmpty() {
		return partitions, err
	}
	for _, p := range partitions {
		if err := r.pick(ctx, p, p.Affected(r.changes), p.Reconsider); err != nil {
			return nil, err
		}
	}
	r.changes = wait.Changes{}
	return partitions, nil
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
	OldestDue time.Duration // of the timers, or of the jobs that await their turn
	Retrying  int           // of the timers that are waiting
	Homes     wait.HomeCounts
}

// Count counts the waits.
func (r *Reader) Count(ctx context.Context) (sum Counts, err error) {
	now := time.Now()
	partitions, err := r.catchUp(ctx)
	if err != nil {
		return Counts{}, err
	}
	for _, p := range partitions {
		sum.Add(p.Counts(now))
		sum.Homes.Add(p.HomeCounts(now))
		sum.Retrying += p.Retrying(now)
		sum.OldestDue = max(sum.OldestDue, p.OldestDue(now))
		if oldest := p.OldestAwaitingTurn(); oldest != 0 {
			noteAge := func(raw *kgo.Record) { sum.OldestDue = max(sum.OldestDue, now.Sub(wait.EntryOf(raw).Since)) }
			if err := r.pick(ctx, p, []int64{oldest.Offset()}, noteAge); err != nil {
				return Counts{}, err
			}
		}
	}
	return sum, nil
}

// Count counts a topic's waits once.
func Count(ctx context.Context, client *kgo.Client, topic string, holds wait.Topic) (wait.Counts, error) {
	counts, err := (&Reader{Client: client, Topic: topic, Holds: holds}).Count(ctx)
	return counts.Counts, err
}

// Found is a record that [Reader.Find] has read. Its bytes are not the visitor's to keep.
type Found struct {
	Record *kgo.Record
	wait.Indexed

	// Journal is set for a job with steps whose home has steps or children's ends that its record lacks.
	Journal *journal.Journal
}

// Find shows visit the records whose job may have one of some ids, or a later link that has.
func (r *Reader) Find(ctx context.Context, ids []string, visit func(Found)) error {
	var tags wire.IDSet
	hashes := map[uint64]bool{}
	for _, id := range ids {
		tags.Add(id)
		hashes[maphash.String(seed, id)] = true
	}
	homes := wait.HomesOf(ids)
	partitions, err := r.catchUp(ctx)
	for _, p := range partitions {
		wanted := map[int64]wait.Indexed{} // by offset
		p.links.dropStale(p.Machine)
		for w := range p.All(time.Now()) {
			mayBeIt := tags.MayHave(w.Tag)
			if w.Home != 0 {
				mayBeIt = homes[w.Gate]
			}
			if mayBeIt || (w.Tag.HasLinks() && p.links.mayHave(w.Ref, hashes)) {
				wanted[w.Ref.Offset()] = w
			}
		}
		var notesErr error
		err = cmp.Or(err, r.pick(ctx, p, slices.Sorted(maps.Keys(wanted)), func(raw *kgo.Record) {
			p.links.learn(raw, r.Holds)
			found := Found{Record: raw, Indexed: wanted[raw.Offset]}
			if len(found.Notes) > 0 && notesErr == nil {
				found.Journal, notesErr = r.readJournal(ctx, p, &found)
			}
			visit(found)
		}), notesErr)
	}
	return err
}

func (r *Reader) readJournal(ctx context.Context, p *partition, found *Found) (*journal.Journal, error) {
	steps, _ := journal.Parse(wait.EntryOf(found.Record).Job.Journal) // a worker makes a dead letter of one that is damaged
	update := wait.Update{Journal: steps}
	err := r.pick(ctx, p, wait.Offsets(found.Notes), update.Add)
	update.ShowChildren()
	return steps, err
}
