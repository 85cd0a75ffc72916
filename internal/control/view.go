package control

import (
	"bytes"
	"cmp"
	"encoding/json"
	"hash/maphash"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wire"
)

// View is the orders that are in force. The zero value has none. It is a tail.State.
type View struct {
	ordered     atomic.Bool // there is some shape
	queuePaused atomic.Bool
	version     atomic.Uint64

	mu       sync.RWMutex
	shapes   []*shape
	topics   []topic
	users    []string // who have made marks
	waits    map[Purpose]waitState
	layout   layout
	limits   map[string]DeclaredLimit
	progress Progress

	changes    wait.Changes // since TakeChanges
	changedIDs int
}

// Progress says what a view has read, in offsets that are one past the record's.
type Progress struct {
	End      int64
	RollCall int64
}

// Paused is a pause that is in force.
type Paused struct {
	Match Match
	Since time.Time
}

// Apply takes in the next record of the partition [Orders], and passes over one that it cannot read.
func (v *View) Apply(record *kgo.Record) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.progress.End = record.Offset + 1
	if purpose, ok := bytes.CutPrefix(record.Key, []byte(waitPrefix)); ok {
		v.applyWait(Purpose(purpose), record.Value)
		return
	}
	if v.layout.apply(record) || v.applyLimit(record) {
		return
	}
	var value order
	if string(record.Key) == rollCallKey {
		v.progress.RollCall = v.progress.End
	} else if record.Value != nil && json.Unmarshal(record.Value, &value) != nil {
		return
	}
	if m, ok := markOf(record.Key); ok {
		v.applyMark(m, record, value)
	} else if match, ok := bytes.CutPrefix(record.Key, []byte(pausePrefix)); ok {
		if m, ok := parseMatch(match); ok {
			v.applyPause(m, record, value)
		}
	}
	v.shapes = slices.DeleteFunc(v.shapes, func(s *shape) bool { return len(s.marks)+len(s.pauses) == 0 })
	v.ordered.Store(len(v.shapes) > 0)
	v.version.Add(1)
}

func (v *View) applyMark(match Match, record *kgo.Record, value order) {
	s := v.shapeFor(match)
	values, key := s.valuesOf(match), maphash.Bytes(seeds[0], record.Key)
	earlier, found := s.findMark(values)
	if record.Value == nil {
		if found && earlier.key == key { // marks expire in the order of the log
			s.deleteMark(values)
		}
		return
	}
	m := mark{key: key, millis: value.At.UnixMilli(), by: slices.Index(v.users, value.By)}
	if m.by < 0 {
		m.by, v.users = len(v.users), append(v.users, value.By)
	}
	for _, ends := range value.Ends {
		i := slices.Index(v.topics, topic{ends.Topic, ends.TopicID})
		if i < 0 {
			i, v.topics = len(v.topics), append(v.topics, topic{ends.Topic, ends.TopicID})
		}
		m.cuts = append(m.cuts, cut{i, ends.Offsets})
	}
	if found {
		m.absorb(earlier)
	}
	s.putMark(values, m)
	v.noteChange(match, &v.changes.Cancels)
}

func (v *View) applyPause(m Match, record *kgo.Record, value order) {
	s := v.shapeFor(m)
	if values := string(s.valuesOf(m)); record.Value != nil {
		s.pauses[values] = Paused{m, value.At}
	} else {
		delete(s.pauses, values)
	}
	if m.All() {
		v.queuePaused.Store(record.Value != nil)
	} else {
		v.noteChange(m, &v.changes.Pauses)
	}
}

// mostChangedIDs bounds the changes of a view from which nobody takes them.
const mostChangedIDs = 10_000

// noteChange notes the id of a new order, or else sets the flag for orders of its sort.
func (v *View) noteChange(m Match, withoutID *bool) {
	if m.ID == "" || v.changedIDs == mostChangedIDs {
		*withoutID = true
		return
	}
	v.changedIDs++
	v.changes.IDs.Add(m.ID)
}

// TakeChanges returns which jobs the orders since its last call may be about.
func (v *View) TakeChanges() (changes wait.Changes) {
	v.mu.Lock()
	defer v.mu.Unlock()
	changes, v.changes, v.changedIDs = v.changes, changes, 0
	return changes
}

func (v *View) applyWait(purpose Purpose, value []byte) {
	var state waitState
	if json.Unmarshal(value, &state) != nil { // as for a tombstone
		delete(v.waits, purpose)
		return
	}
	if v.waits == nil {
		v.waits = map[Purpose]waitState{}
	}
	v.waits[purpose] = state
}

// storedWait returns the zero value if there is none.
func (v *View) storedWait(purpose Purpose) waitState {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.waits[purpose]
}

func (v *View) findShape(m Match) *shape {
	if i := slices.IndexFunc(v.shapes, shapeOf(m).equal); i >= 0 {
		return v.shapes[i]
	}
	return nil
}

func (v *View) shapeFor(m Match) *shape {
	s := v.findShape(m)
	if s == nil {
		s = shapeOf(m)
		s.marks, s.pauses = map[uint64]packedMark{}, map[string]Paused{}
		v.shapes = append(v.shapes, s)
	}
	return s
}

// Reset forgets every order.
func (v *View) Reset() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.shapes, v.topics, v.users, v.waits, v.progress = nil, nil, nil, nil, Progress{}
	v.layout, v.limits = layout{}, nil
	v.changes.Pauses = true // a resume may have been missed
	v.ordered.Store(false)
	v.queuePaused.Store(false)
}

// QueuePaused reports whether every job is paused.
func (v *View) QueuePaused() bool { return v.queuePaused.Load() }

// Check reports whether a mark covers a job, and whether a pause other than the whole queue's does.
func (v *View) Check(job *wire.Copy) (cancelled, paused bool) {
	if !v.ordered.Load() {
		return false, false
	}
	v.mu.RLock()
	defer v.mu.RUnlock()
	v.eachMatch(&job.Job, func(s *shape, values []byte) {
		if m, found := s.findMark(values); found && m.covers(job.Born(), v.topics) {
			cancelled = true
		}
		if _, found := s.pauses[string(values)]; found && len(values) > 0 {
			paused = true
		}
	})
	return cancelled, paused
}

// Version changes after each new order. Whoever read it before asking about a job need not ask again while it is the same.
func (v *View) Version() uint64 { return v.version.Load() }

// Mentions reports whether any mark or pause matches a job, even a mark that is for an earlier one.
func (v *View) Mentions(job *wire.Job) (found bool) {
	if !v.ordered.Load() {
		return false
	}
	v.mu.RLock()
	defer v.mu.RUnlock()
	v.eachMatch(job, func(s *shape, values []byte) {
		_, hasMark := s.findMark(values)
		_, hasPause := s.pauses[string(values)]
		found = found || hasMark || hasPause
	})
	return found
}

// Cancellation is what the marks say of one job.
type Cancellation struct {
	Covers bool
	At     time.Time // of the first mark that covers it
	By     string

	// MatchesID means that a mark may have cancelled an earlier job with this one's id.
	MatchesID bool
}

// CancellationOf is [View.Check] for one who writes or shows a status.
func (v *View) CancellationOf(job *wire.Copy) (c Cancellation) {
	if !v.ordered.Load() {
		return c
	}
	v.mu.RLock()
	defer v.mu.RUnlock()
	v.eachMatch(&job.Job, func(s *shape, values []byte) {
		m, found := s.findMark(values)
		if !found {
			return
		}
		c.MatchesID = c.MatchesID || s.id || job.MayShareID()
		if at := time.UnixMilli(m.millis); m.covers(job.Born(), v.topics) && (!c.Covers || at.Before(c.At)) {
			c.Covers, c.At, c.By = true, at, v.users[m.by]
		}
	})
	return c
}

// eachMatch shows visit what a job has in the fields of each shape. A later link of a chain also
// answers to the id of the first, which is the one that its sender was given, and a child to its ancestors'. It needs the view's lock.
func (v *View) eachMatch(job *wire.Job, visit func(s *shape, values []byte)) {
	buffer := buffers.Get().(*[]byte)
	defer buffers.Put(buffer)
	match := func(s *shape, id string) {
		var ok bool
		if *buffer, ok = s.appendValues((*buffer)[:0], id, job); ok {
			visit(s, *buffer)
		}
	}
	for _, s := range v.shapes {
		match(s, job.ID)
		if s.id && job.ChainID != "" {
			match(s, job.ChainID)
		}
		for i := 0; s.id && i < len(job.Ancestors); i++ {
			match(s, job.Ancestors[i])
		}
	}
}

// buffers keeps a check, which each job makes, from allocating.
var buffers = sync.Pool{New: func() any { return new([]byte) }}

// Cancels reports whether the view has any mark.
func (v *View) Cancels() bool { return v.ordered.Load() && v.Counts().Marks > 0 }

// Progress returns what the view has read.
func (v *View) Progress() Progress {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.progress
}

// Counts is the size of a view. The cancellations of one match are one mark.
type Counts struct{ Marks, Pauses, Shapes int }

// Counts returns the view's size.
func (v *View) Counts() Counts {
	v.mu.RLock()
	defer v.mu.RUnlock()
	c := Counts{Shapes: len(v.shapes)}
	for _, s := range v.shapes {
		c.Marks += len(s.marks)
		c.Pauses += len(s.pauses)
	}
	return c
}

// NewShapes counts the sets of fields that some matches name, and no order does yet. That of all jobs is always allowed.
func (v *View) NewShapes(matches []Match) int {
	v.mu.RLock()
	defer v.mu.RUnlock()
	var added []*shape
	for _, m := range matches {
		if s := shapeOf(m); !m.All() && v.findShape(m) == nil && !slices.ContainsFunc(added, s.equal) && len(added) <= MaxShapes {
			added = append(added, s)
		}
	}
	return len(added)
}

// Has reports whether the view has a mark and a pause of a match.
func (v *View) Has(m Match) (mark, pause bool) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	s := v.findShape(m)
	if s == nil {
		return false, false
	}
	values := s.valuesOf(m)
	_, mark = s.findMark(values)
	_, pause = s.pauses[string(values)]
	return mark, pause
}

// Pauses returns the pauses, newest first.
func (v *View) Pauses() []Paused {
	v.mu.RLock()
	defer v.mu.RUnlock()
	var pauses []Paused
	for _, s := range v.shapes {
		pauses = slices.AppendSeq(pauses, maps.Values(s.pauses))
	}
	slices.SortFunc(pauses, func(a, b Paused) int {
		return cmp.Or(b.Since.Compare(a.Since), cmp.Compare(a.Match.String(), b.Match.String()))
	})
	return pauses
}
