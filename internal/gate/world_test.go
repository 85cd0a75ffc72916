package gate

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/partlog"
	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/wire"
)

// scenario is the rules of one task, and what may go wrong.
type scenario struct {
	rules  []rule.Rule // in the order of their gates
	faults bool

	acknowledgesFirst bool // workers are broken: they give permits back after the acknowledgement
}

// world is Kafka, the workers and the owners of one partition. The machine and the formats are
// the real ones. Each move is one write at most, so a crash can come between any two.
type world struct {
	scenario
	random *rand.Rand
	now    time.Time
	waits  uint64

	log     []*kgo.Record // nil where compaction has been
	backlog []*delivery
	jobs    []*job
	owner   *simOwner
	workers []*process
	frozen  []*process // what owners that were replaced have yet to write
	problem error
}

// job is what the checker knows of a job.
type job struct {
	wire.Copy
	key                string
	cancelled, arrived bool
	running            int
	starts             []time.Time
	ends               []string
	endedAt            time.Time // of the first
}

type delivery struct {
	copy  wire.Copy
	taken bool
}

// process is writes that follow each other.
type process struct {
	writes  []func()
	onCrash func()
}

type simOwner struct {
	*machine
	applied   int
	caughtUp  bool
	processes []*process
	moved     int64 // of an ordered queue; -1 until it has looked at the log
}

func newWorld(s scenario, seed uint64) *world {
	w := &world{scenario: s, random: rand.New(rand.NewPCG(seed, 0)), now: time.Unix(1e9, 0)}
	w.replaceOwner()
	return w
}

func (w *world) require(holds bool, format string, args ...any) {
	if !holds && w.problem == nil {
		w.problem = fmt.Errorf(format, args...)
	}
}

func (w *world) ordered() bool { return w.rules[0].Type == rule.Ordered }

func (w *world) jobOf(c *wire.Copy) *job {
	number, _ := strconv.Atoi(c.ID)
	return w.jobs[number]
}

func (w *world) append(key, value []byte) {
	w.log = append(w.log, &kgo.Record{Key: key, Value: value, Offset: int64(len(w.log))})
}

func (w *world) write(write partlog.Write) {
	value, _ := write.Body()
	w.append(write.Key, value)
}

// enter replaces the entry's random key with one that follows from the seed.
func (w *world) enter(r rule.Rule, c wire.Copy, after int64) {
	j := w.jobOf(&c)
	write := Entry{r, j.key, &c}.write(1, w.now, after, nil)
	key, _ := wire.ParseEntryKey(write.Key[1:])
	w.waits++
	key.Wait = [12]byte(binary.BigEndian.AppendUint64(make([]byte, 4), w.waits))
	write.Key, j.arrived = recordKey(entryPrefix, key), true
	w.write(write)
}

func (w *world) enqueue() {
	number := len(w.jobs)
	id := strconv.Itoa(number)
	source := wire.Position{Topic: "queue", Partition: w.random.Int32N(2), Offset: int64(number)}
	if w.ordered() {
		source.Partition = 0
	}
	j := &job{key: strconv.Itoa(w.random.IntN(2)), Copy: wire.Copy{
		Job:   wire.Job{ID: id, Source: source, Headers: []kgo.RecordHeader{{Key: wire.HeaderID, Value: []byte(id)}}},
		Birth: wire.Birth{Position: source, Millis: w.now.UnixMilli()},
	}}
	w.jobs = append(w.jobs, j)
	if !w.ordered() {
		w.backlog = append(w.backlog, &delivery{copy: j.Copy})
	}
}

// take has a worker begin with a record.
func (w *world) take(d *delivery) {
	c, j := d.copy, w.jobOf(&d.copy)
	d.taken = true
	p := &process{onCrash: func() { d.taken = false }}
	w.workers = append(w.workers, p)
	acknowledge := func() {
		w.backlog = slices.DeleteFunc(w.backlog, func(other *delivery) bool { return other == d })
	}
	// finish is step 3 of the package's comment.
	finish := func(successor func(), kept []wire.Permit, succeeded bool) {
		var returns []func()
		for _, permit := range c.Permits {
			if !slices.Contains(kept, permit) {
				returns = append(returns, func() { w.giveBack(&c, permit, succeeded && !j.cancelled) })
			}
		}
		if w.acknowledgesFirst {
			p.writes = slices.Concat(p.writes, []func(){successor, acknowledge}, returns)
		} else {
			p.writes = slices.Concat(p.writes, []func(){successor}, returns, []func(){acknowledge})
		}
	}
	end := func(how string) func() {
		return func() {
			if j.ends = append(j.ends, how); len(j.ends) == 1 {
				j.endedAt = w.now
			}
		}
	}
	next := slices.IndexFunc(w.rules, func(r rule.Rule) bool {
		return !slices.ContainsFunc(c.Permits, func(p wire.Permit) bool { return p.Rule == r.ID })
	})
	switch {
	case j.cancelled || c.Verdict == wire.VerdictCancelled:
		w.require(j.cancelled, "job %s is cancelled by nobody", j.ID)
		finish(end("cancelled"), nil, false)
	case c.Verdict != "":
		finish(end(c.Verdict), nil, false)
	case next >= 0:
		finish(func() { w.enter(w.rules[next], c, notMoved) }, c.Permits, false)
	default:
		w.start(j)
		stop := func() { j.running-- }
		p.onCrash = func() { d.taken = false; stop() }
		for _, permit := range c.Permits {
			if permit.Rule.Type == rule.Rate {
				p.writes = append(p.writes, func() { w.giveBack(&c, permit, true) })
			}
		}
		c.Permits = slices.DeleteFunc(slices.Clone(c.Permits), func(p wire.Permit) bool { return p.Rule.Type == rule.Rate })
		p.writes = append(p.writes, func() { stop(); stop = func() {} })
		switch outcome := w.random.IntN(8); outcome {
		case 0:
			finish(end("dead"), nil, false)
		case 1, 2:
			retry := c
			retry.Permits = slices.DeleteFunc(slices.Clone(c.Permits), func(p wire.Permit) bool { return !p.Rule.Type.ForLife() })
			finish(func() { w.backlog = append(w.backlog, &delivery{copy: retry}) }, retry.Permits, false)
		default:
			finish(end("succeeded"), nil, true)
		}
	}
}

func (w *world) giveBack(c *wire.Copy, permit wire.Permit, used bool) {
	r := Return{Permit: permit, Job: c}
	if used {
		r.UsedAt = w.now
	}
	w.write(r.write(nil))
}

// start checks the rules. Only a repeat may break one.
func (w *world) start(j *job) {
	j.running++
	j.starts = append(j.starts, w.now)
	for _, r := range w.rules {
		running, recent := 0, 0
		for _, other := range w.jobs {
			if other.key != j.key {
				continue
			}
			running += other.running
			for _, start := range other.starts {
				if w.now.Sub(start) < r.Period {
					recent++
				}
			}
			earlier := other.Source.Offset < j.Source.Offset
			w.require(r.Type != rule.Ordered || !earlier || len(other.ends) > 0 || other.cancelled, "job %s starts before job %s has ended", j.ID, other.ID)
			replaced := other.Source.Offset > j.Source.Offset && slices.Contains(other.ends, "succeeded") && !other.cancelled
			w.require(r.Type != rule.Debounce || w.faults || !replaced, "job %s starts after the newer job %s", j.ID, other.ID)
			duplicate := other != j && slices.Contains(other.ends, "succeeded") && !other.cancelled && j.Birth.Millis < other.endedAt.Add(r.Period).UnixMilli()
			w.require(r.Type != rule.Unique || w.faults || !duplicate, "job %s starts as a duplicate of job %s", j.ID, other.ID)
		}
		w.require(w.faults || r.Type == rule.Rate || running <= r.Limit, "%d jobs run at once under %v", running, r.ID)
		w.require(w.faults || r.Type != rule.Rate || recent <= r.Limit, "%d jobs start in one period", recent)
	}
}

func (w *world) replaceOwner() {
	w.owner = &simOwner{machine: &machine{decides: true}, moved: -1}
}

func (w *world) applyNext() {
	o := w.owner
	if raw := w.log[o.applied]; raw != nil {
		if key, isEntry := o.apply(raw); isEntry {
			w.noteIfCancelled(key, raw)
		}
	}
	o.applied++
}

func (w *world) noteIfCancelled(key wire.EntryKey, raw *kgo.Record) {
	if w.owner.waiter(key) != nil && w.jobIn(raw).cancelled {
		w.owner.noteCancelled(key)
	}
}

func (w *world) jobIn(raw *kgo.Record) *job {
	record, _ := decodeJob(raw.Value)
	c, _ := wire.ParseCopy(record)
	return w.jobOf(&c)
}

func (w *world) cancel(j *job) {
	j.cancelled = true
	for _, raw := range w.log[:w.owner.applied] {
		if raw != nil && raw.Value != nil {
			key, _ := entryKeyOf(raw)
			if e := w.owner.waiter(key); e != nil && e.offset == raw.Offset {
				w.noteIfCancelled(key, raw)
			}
		}
	}
}

// decide may miss the last records, once the owner has been at the end.
func (w *world) decide() {
	o := w.owner
	for _, s := range o.decide(w.now.UnixMicro()) {
		raw := w.log[s.offset]
		var writes []func()
		deleteKey := func(prefix byte) func() { return func() { w.append(recordKey(prefix, s.key), nil) } }
		switch {
		case s.action == deleteEntry:
			writes = append(writes, deleteKey(entryPrefix))
		case s.action == deleteMark:
			writes = append(writes, deleteKey(markPrefix))
		case s.action == check:
			o.noteChecked(s, raw != nil && w.jobIn(raw).cancelled)
		case raw != nil:
			record, dismissed := s.record(0, raw.Value)
			c, err := wire.ParseCopy(record)
			w.require(err == nil, "the owner sends %v", err)
			writes = append(writes, func() { w.backlog = append(w.backlog, &delivery{copy: c}) })
			if dismissed {
				writes = append(writes, deleteKey(entryPrefix))
			} else {
				writes = append(writes, func() { o.noteSent(s.key, w.now.UnixMicro()) })
			}
		}
		if len(writes) > 0 {
			o.processes = append(o.processes, &process{writes: writes})
		}
	}
}

func (w *world) mark() {
	for _, holder := range w.owner.takeUnmarked(never) {
		write := func() { w.append(recordKey(markPrefix, holder.key), markValue(holder.at)) }
		w.owner.processes = append(w.owner.processes, &process{writes: []func(){write}})
	}
}

// move writes the next record of an ordered queue, or where the mover stands.
func (w *world) move() {
	o, source := w.owner, sourceOf("queue", "", 0)
	switch {
	case o.moved < 0:
		o.moved = o.cursors[source]
	case w.random.IntN(4) == 0:
		w.append(cursorKey(source), cursorValue(source, o.moved))
	default:
		w.enter(w.rules[0], w.jobs[o.moved].Copy, o.moved)
		o.moved++
	}
}

// notePassed stands for an owner that has seen the groups' progress, and then read to the end.
func (w *world) notePassed() {
	passed := w.now
	for _, j := range slices.Backward(w.jobs) {
		if !j.arrived && len(j.ends) == 0 {
			passed = time.UnixMilli(j.Birth.Millis - 1)
		}
	}
	w.owner.passed = passed.UnixMicro()
}

// handOver lets the owner finish its writes, as in a deploy.
func (w *world) handOver() {
	for range 2 {
		for len(w.owner.processes) > 0 {
			w.owner.processes = w.advance(w.owner.processes)
		}
		w.mark()
	}
	if source := sourceOf("queue", "", 0); w.ordered() && w.owner.moved >= 0 {
		w.append(cursorKey(source), cursorValue(source, w.owner.moved))
	}
	w.replaceOwner()
}

// compact removes the records that a later one replaces, up to any offset.
func (w *world) compact() {
	seen := map[string]bool{}
	for i, raw := range slices.Backward(w.log[:w.random.IntN(len(w.log))]) {
		if raw == nil {
			continue
		}
		if seen[string(raw.Key)] {
			w.log[i] = nil
		}
		seen[string(raw.Key)] = true
	}
}

// advance makes the next write of any one process.
func (w *world) advance(processes []*process) []*process {
	i := w.random.IntN(len(processes))
	p := processes[i]
	p.writes[0]()
	if p.writes = p.writes[1:]; len(p.writes) == 0 {
		return slices.Delete(processes, i, i+1)
	}
	return processes
}

func (w *world) crashWorker() {
	i := w.random.IntN(len(w.workers))
	w.workers[i].onCrash()
	w.workers = slices.Delete(w.workers, i, i+1)
}

// step makes one move at random, and reports whether any was possible. While the world is
// busy, jobs come, owners change and faults happen.
func (w *world) step(busy bool) bool {
	var moves []func()
	add := func(possible bool, weight int, move func()) {
		for range weight {
			if possible {
				moves = append(moves, move)
			}
		}
	}
	o := w.owner
	atEnd := o.applied == len(w.log)
	o.caughtUp = o.caughtUp || atEnd
	free := slices.DeleteFunc(slices.Clone(w.backlog), func(d *delivery) bool { return d.taken })
	add(len(free) > 0, 10, func() { w.take(free[w.random.IntN(len(free))]) })
	add(len(w.workers) > 0, 30, func() { w.workers = w.advance(w.workers) })
	add(!atEnd, 30, func() {
		for n := 1 + w.random.IntN(1+len(w.log)-o.applied); n > 0 && o.applied < len(w.log); n-- {
			w.applyNext()
		}
	})
	add(o.caughtUp && o.next() <= w.now.UnixMicro(), 20, w.decide)
	add(len(o.processes) > 0, 30, func() { o.processes = w.advance(o.processes) })
	add(len(o.unmarked) > 0, 8, w.mark)
	add(len(w.frozen) > 0, 2, func() { w.frozen = w.advance(w.frozen) })
	add(w.ordered() && o.moved < int64(len(w.jobs)) && (atEnd || o.moved >= 0), 10, w.move)
	add(atEnd && o.windows.next() != never, 3, w.notePassed)
	add(o.alarms.next() != never, 3, func() {})

	add(busy, 5, w.enqueue)
	add(busy && len(w.jobs) > 0, 1, func() { w.cancel(w.jobs[w.random.IntN(len(w.jobs))]) })
	add(busy && len(w.log) > 0, 2, w.compact)
	add(busy, 1, w.handOver)
	add(busy && w.faults && len(w.workers) > 0, 3, w.crashWorker)
	add(busy && w.faults, 1, w.replaceOwner)
	add(busy && w.faults, 1, func() {
		w.frozen = append(w.frozen, o.processes...)
		w.replaceOwner()
	})
	if len(moves) == 0 {
		return false
	}
	moves[w.random.IntN(len(moves))]()
	w.now = w.now.Add(time.Millisecond)
	return true
}

// run returns the first thing that went wrong.
func (w *world) run() error {
	const busySteps, mostSteps = 500, 50_000
	for n := 0; w.problem == nil && w.step(n < busySteps); n++ {
		w.require(n < mostSteps, "the world never comes to rest")
	}
	live := map[string]bool{}
	for _, raw := range w.log {
		if raw != nil && raw.Key[0] != cursorPrefix {
			live[string(raw.Key)] = raw.Value != nil
		}
	}
	for key, left := range live {
		w.require(!left, "a permit has leaked or a gate is stuck: record %s is left", key)
	}
	for _, j := range w.jobs {
		w.require(len(j.ends) > 0, "job %s is lost", j.ID)
		w.require(w.faults || len(j.ends) == 1, "job %s ends as %v", j.ID, j.ends)
		w.checkSkip(j)
	}
	return w.problem
}

// checkSkip looks for the job for which another was skipped.
func (w *world) checkSkip(j *job) {
	if len(j.starts) > 0 || j.cancelled || len(j.ends) == 0 {
		return
	}
	w.require(slices.ContainsFunc(w.jobs, func(other *job) bool {
		if other == j || other.key != j.key || (len(other.starts) == 0 && !other.cancelled) {
			return false
		}
		return j.ends[0] == wire.VerdictDuplicate || other.Source.Offset > j.Source.Offset
	}), "job %s is %s, and no job ran in its place", j.ID, j.ends[0])
}
