package gate

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/wire"
)

// Stored is an entry as its topic has it.
type Stored struct {
	Rule      rule.Rule // with the numbers that it had when the job came
	Key       string
	Job       wire.Copy // as far as it can be read
	EntryKey  wire.EntryKey
	Partition int32
	Holding   bool      // the job has been sent, and the log says so
	Since     time.Time // when it came, or when it was sent
}

// Summary is one gate.
type Summary struct {
	Rule rule.Rule
	Key  string
	Counts
	Remembered int       // jobs that have ended, and still count
	HeldSince  time.Time // of its oldest holder

	// FirstHolders and FirstWaiters have the ids of up to firstJobs jobs each.
	FirstHolders, FirstWaiters []string

	contended bool // it has had to keep a job out
}

const firstJobs = 5

func (g *gate) summary() Summary {
	s := Summary{Rule: *g.rule, Counts: Counts{Waiting: g.waiting.len()}, contended: g.waiting.len() > 0}
	since := int64(never)
	for e := range g.held.all() {
		if e.state == ended {
			s.Remembered++
			continue
		}
		s.Holding++
		since, s.contended = min(since, e.at), s.contended || e.checkedTo > 0
	}
	if s.Holding > 0 {
		s.HeldSince = time.UnixMicro(since)
	}
	return s
}

// Reader looks at the gates from outside. It keeps their index, and reads only what is new.
// The zero value is ready. It is not safe for concurrent use.
type Reader struct{ mirror kafkalog.Mirror[machine] }

func (r *Reader) catchUp(ctx context.Context, client *kgo.Client, topic string) ([]*machine, error) {
	return r.mirror.CatchUp(ctx, client, topic, func(m *machine, raw *kgo.Record) { m.apply(raw) })
}

// Count counts the jobs at all gates. One that was sent a moment ago still counts as waiting.
func (r *Reader) Count(ctx context.Context, client *kgo.Client, topic string) (sum Counts, err error) {
	machines, err := r.catchUp(ctx, client, topic)
	for _, m := range machines {
		sum.add(m.counts)
	}
	return sum, err
}

// Busiest returns up to limit gates that have a job: those with the most waiters, and then
// the most holders.
func (r *Reader) Busiest(ctx context.Context, client *kgo.Client, topic string, limit int) ([]Summary, error) {
	machines, err := r.catchUp(ctx, client, topic)
	if err != nil {
		return nil, err
	}
	type candidate struct {
		*gate
		Counts
		partition int32
	}
	var busiest []candidate
	keepBusiest := func() {
		slices.SortFunc(busiest, func(a, b candidate) int {
			return cmp.Or(cmp.Compare(b.Waiting, a.Waiting), cmp.Compare(b.Holding, a.Holding), slices.Compare(a.id[:], b.id[:]))
		})
		busiest = busiest[:min(len(busiest), limit)]
	}
	for number, m := range machines {
		for _, g := range m.gates {
			if counts := g.summary().Counts; counts != (Counts{}) && g.batch == nil {
				busiest = append(busiest, candidate{g, counts, int32(number)})
			}
			if len(busiest) > 2*limit {
				keepBusiest()
			}
		}
	}
	keepBusiest()

	var summaries []Summary
	for _, c := range busiest {
		s, at := c.summary(), wire.Position{Topic: topic, Partition: c.partition}
		if s.FirstHolders, err = s.readFirst(ctx, client, at, &c.held); err != nil {
			return nil, err
		}
		if s.FirstWaiters, err = s.readFirst(ctx, client, at, &c.waiting); err != nil {
			return nil, err
		}
		summaries = append(summaries, s)
	}
	return summaries, nil
}

// EachBatch shows visit every batch that the gates know, in no order.
func (r *Reader) EachBatch(ctx context.Context, client *kgo.Client, topic string, visit func(BatchSummary)) error {
	machines, err := r.catchUp(ctx, client, topic)
	for _, m := range machines {
		for _, g := range m.gates {
			if g.batch != nil {
				visit(g.batchSummary())
			}
		}
	}
	return err
}

// EachWaiter shows visit where every waiting job is stored, in no order.
func (r *Reader) EachWaiter(ctx context.Context, client *kgo.Client, topic string, visit func(partition int32, offset int64)) error {
	machines, err := r.catchUp(ctx, client, topic)
	for number, m := range machines {
		for _, g := range m.gates {
			if g.batch != nil {
				continue
			}
			for e := range g.waiting.all() {
				visit(int32(number), e.offset)
			}
		}
	}
	return err
}

// WaiterOf reads a record that [Reader.EachWaiter] has shown.
func WaiterOf(raw *kgo.Record) Stored { return storedOf(raw, &entry{state: waiting}) }

// readFirst returns the ids of a list's first jobs, and takes the gate's key from them.
func (s *Summary) readFirst(ctx context.Context, client *kgo.Client, at wire.Position, l *list) (ids []string, err error) {
	for e := range l.all() {
		if len(ids) == firstJobs {
			break
		}
		if e.state == ended {
			continue
		}
		at.Offset = e.offset
		raw, err := kafkalog.At(ctx, client, at)
		if errors.Is(err, kafkalog.ErrGone) {
			continue
		}
		if err != nil {
			return nil, err
		}
		stored := storedOf(raw, e)
		s.Key, ids = stored.Key, append(ids, stored.Job.ID)
	}
	return ids, nil
}

func storedOf(raw *kgo.Record, e *entry) Stored {
	h, rest := decodeHead(raw.Value)
	s := Stored{Rule: h.rule, Key: strings.Clone(h.key), Partition: raw.Partition, Since: time.UnixMicro(h.at)}
	s.Rule.Name = strings.Clone(h.rule.Name)
	s.EntryKey, _ = entryKeyOf(raw)
	if record, err := rest.Record(); err == nil {
		s.Job, _ = wire.ParseCopy(record)
	}
	if e.state != waiting {
		s.Holding, s.Since = true, time.UnixMicro(e.at)
	}
	return s
}

// Scan yields the waiters and holders, in the order of the log. It reads each partition twice,
// and keeps only an index of it. An error ends the sequence.
func Scan(ctx context.Context, client *kgo.Client, topic string) iter.Seq2[Stored, error] {
	return func(yield func(Stored, error) bool) {
		err := eachPartition(ctx, client, topic, machine{}, func(m *machine, span kafkalog.Span) error {
			left := m.counts.Waiting + m.counts.Holding
			if left == 0 {
				return nil
			}
			for raw, err := range kafkalog.Read(ctx, client, topic, span) {
				if err != nil {
					return err
				}
				key, _ := entryKeyOf(raw)
				e := cmp.Or(m.waiter(key), m.holder(key))
				if e == nil || e.offset != raw.Offset {
					continue
				}
				if !yield(storedOf(raw, e), nil) {
					return errStop
				}
				if left--; left == 0 {
					break
				}
			}
			return nil
		})
		if err != nil && !errors.Is(err, errStop) {
			yield(Stored{}, err)
		}
	}
}

var errStop = errors.New("the caller has had enough")

// UntilNextSend returns how long an owner with these rules would send no job, if nothing were written.
func UntilNextSend(ctx context.Context, client *kgo.Client, topic string, rules Rules) (time.Duration, error) {
	now := time.Now().UnixMicro()
	next := now + (100 * 365 * 24 * time.Hour).Microseconds()
	err := eachPartition(ctx, client, topic, machine{rules: rules, decides: true}, func(m *machine, _ kafkalog.Span) error {
		if m.counts.Waiting == 0 {
			return nil
		}
		if len(m.decide(now)) > 0 {
			next = now
		}
		next = min(next, m.next())
		return nil
	})
	return time.Duration(next-now) * time.Microsecond, err
}

// eachPartition shows visit one partition at a time, read into a copy of an empty machine.
func eachPartition(ctx context.Context, client *kgo.Client, topic string, empty machine, visit func(*machine, kafkalog.Span) error) error {
	spans, err := kafkalog.Spans(ctx, client, topic)
	if err != nil {
		return err
	}
	for _, span := range spans {
		m := empty
		for raw, err := range kafkalog.Read(ctx, client, topic, span) {
			if err != nil {
				return err
			}
			m.apply(raw)
		}
		if err := visit(&m, span); err != nil {
			return err
		}
	}
	return nil
}
