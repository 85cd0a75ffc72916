package wait

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"math/bits"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/wire"
)

// A snapshot lets a new owner pass over the records of the jobs that have finished, which a log keeps for a day.
// It names the records that are live, so a machine that is restored from it sees what it would see of a
// log that had just been compacted. Only the records that a machine keeps no offset of are in the snapshot itself.
//
// Its key is snapshotKey, and its value a timer's head of the kind tick, which earlier releases pass over in both
// topics. Then come snapshotVersion and, deflated, these lists of varints and fields, each after its length:
//
//	the offset that the log goes on from, which has no length
//	offsets, each as its distance from the last
//	records, as key and value: marks and cursors
//	batches: id, time of the last record, and a list of pages, each a number and 256 bytes
const (
	snapshotKey     = "shareq-snapshot"
	snapshotVersion = 1
)

// Snapshot is the state of a partition at one offset.
type Snapshot struct {
	At      time.Time
	End     int64   // the offset that the log goes on from
	Offsets []int64 // of the records that are to be applied before [Machine.Restore]

	rest []byte // the records and the batches
}

// SinceSnapshot returns how many records have been applied since the last snapshot, and about how many are live.
func (m *Machine) SinceSnapshot() (records, live int) {
	live = m.Len() + 2*len(m.stored.byName) + m.gates.idle.count + len(m.gates.overrides)
	return m.sinceSnapshot, live - m.homes.live + m.homes.records + len(m.homes.places)
}

// NeedsSnapshot reports whether the last one will mislead once the log is compacted. That is so when an ordered queue has lost
// its end: the record that set its cursor back will go, and the snapshot's cursor would make the jobs after it look like repeats.
func (m *Machine) NeedsSnapshot() bool { return m.gates.cursorWasLowered }

// Snapshot returns nil while the machine is ahead of its log or does not understand it. The first is so while
// any step is unfinished, since an entry leaves the machine as soon as it is to be deleted.
func (m *Machine) Snapshot(now time.Time) *Snapshot {
	if m.unfinished+len(m.stored.changed) > 0 || m.hasNewer {
		return nil
	}
	m.sinceSnapshot, m.gates.cursorWasLowered = 0, false
	var refs []Ref
	for _, s := range m.postponed {
		if s.action == dismiss { // the others' waits are still in the machine
			refs = append(refs, s.Ref)
		}
	}
	refs = m.timers.appendRefs(m.stored.appendRefs(refs), now.UnixMicro())
	refs, records, ok := m.gates.appendRefs(m.homes.appendRefs(refs))
	if !ok {
		return nil
	}
	rest := binary.AppendVarint(nil, int64(len(records)))
	for _, r := range records {
		rest = wire.AppendField(wire.AppendField(rest, r.Key), r.Value)
	}
	return &Snapshot{At: now, End: m.end, Offsets: Offsets(refs), rest: m.gates.appendBatches(rest)}
}

func (t *timers) appendRefs(refs []Ref, now int64) []Ref {
	for _, e := range t.all() {
		refs = append(refs, e.ref)
	}
	t.fired.prune(now)
	for _, fired := range t.fired.fired {
		if fired.tombstone != 0 {
			refs = append(refs, fired.tombstone)
		}
	}
	return slices.AppendSeq(refs, maps.Values(t.scheduleRefs))
}

// appendRefs reports false while an entry is yet to be deleted. Without the cursor of its time, it would pass for a new job.
func (gs *gates) appendRefs(refs []Ref) (_ []Ref, records []*kgo.Record, ok bool) {
	for id, s := range gs.cleanups {
		switch id.prefix {
		case entryPrefix:
			return nil, nil, false
		case markPrefix:
			records = append(records, &kgo.Record{Key: recordKey(markPrefix, id.key), Value: markValue(0, 0)})
		default:
			refs = append(refs, s.Ref)
		}
	}
	for _, o := range gs.overrides {
		refs = append(refs, o.ref)
	}
	for _, t := range gs.throttles {
		refs = append(refs, t.ref)
	}
	refs = slices.AppendSeq(refs, maps.Values(gs.grants))
	for idle := range gs.idle.all() {
		refs = append(refs, idle.ref)
	}
	for _, g := range gs.byID {
		for e := range g.waiting.all() {
			refs = append(refs, e.ref)
		}
		for e := range g.held.all() {
			refs = append(refs, e.ref)
			if e.state == marked {
				records = append(records, &kgo.Record{Key: recordKey(markPrefix, g.keyOf(e)), Value: markValue(e.at, 0)})
			}
		}
	}
	for key, cursor := range gs.storedCursors { // the entries beyond those cannot have left
		records = append(records, &kgo.Record{Key: []byte(key), Value: cursor.Record().Value})
	}
	slices.SortFunc(records, func(a, b *kgo.Record) int { return bytes.Compare(a.Key, b.Key) })
	return refs, records, true
}

func (gs *gates) appendBatches(data []byte) []byte {
	var batches []*batch
	for _, g := range gs.byID {
		if g.batch.hasMembers() {
			batches = append(batches, g.batch)
		}
	}
	slices.SortFunc(batches, func(a, b *batch) int { return strings.Compare(a.id, b.id) })
	data = binary.AppendVarint(data, int64(len(batches)))
	for _, b := range batches {
		data = binary.AppendVarint(wire.AppendField(data, []byte(b.id)), b.lastAt)
		data = binary.AppendVarint(data, int64(len(b.members.pages)))
		for _, number := range slices.Sorted(maps.Keys(b.members.pages)) {
			data = wire.AppendField(binary.AppendVarint(data, int64(number)), b.members.pages[number][:])
		}
	}
	return data
}

// Record returns the snapshot as it is stored.
func (s *Snapshot) Record() *kgo.Record {
	body := binary.AppendVarint(binary.AppendVarint(nil, s.End), int64(len(s.Offsets)))
	last := int64(0)
	for _, offset := range s.Offsets {
		body, last = binary.AppendVarint(body, offset-last), offset
	}
	value := bytes.NewBuffer(append(appendTimerHead(nil, kindTick, s.At), snapshotVersion))
	deflater := zlib.NewWriter(value) // writing to a buffer never fails
	_, _ = deflater.Write(append(body, s.rest...))
	_ = deflater.Close()
	return &kgo.Record{Key: []byte(snapshotKey), Value: value.Bytes()}
}

// ParseSnapshot reads a stored one.
func ParseSnapshot(raw *kgo.Record) (*Snapshot, error) {
	_, at, err := decodeTimerHead(raw.Value)
	if err != nil || string(raw.Key) != snapshotKey || !bytes.HasPrefix(raw.Value[timerHeadBytes:], []byte{snapshotVersion}) {
		return nil, errors.New("the record is no snapshot of this release")
	}
	inflater, err := zlib.NewReader(bytes.NewReader(raw.Value[timerHeadBytes+1:]))
	if err != nil {
		return nil, err
	}
	var body wire.Fields
	body.Rest, body.Err = io.ReadAll(inflater)
	s := &Snapshot{At: at, End: body.Int()}
	for n, last := body.Int(), int64(0); n > 0 && body.Err == nil; n-- {
		last += body.Int()
		s.Offsets = append(s.Offsets, last)
	}
	if s.rest = body.Rest; s.End > raw.Offset {
		return nil, errors.New("the snapshot is of another log")
	}
	return s, body.Err
}

// Restore completes a machine that has been given the records at a snapshot's offsets, and no others.
// Those that compaction has removed since may be left out, as their tombstones come later in the log.
func (m *Machine) Restore(s *Snapshot) error {
	gs, rest := &m.gates, wire.Fields{Rest: s.rest}
	for n := rest.Int(); n > 0 && rest.Err == nil; n-- {
		if raw := (&kgo.Record{Key: rest.Bytes(), Value: rest.Bytes()}); len(raw.Key) > 0 {
			gs.apply(raw)
		}
	}
	for n := rest.Int(); n > 0 && rest.Err == nil; n-- {
		h := gateHead{form: formMember, rule: BatchRule(), key: string(rest.Bytes()), at: rest.Int()}
		gate := gateID(h.rule.ID, h.key)
		for pages := rest.Int(); pages > 0 && rest.Err == nil; pages-- {
			first := int(rest.Int()) * pageMembers
			for i, outcomes := range rest.Bytes() {
				for ; outcomes != 0; outcomes &= outcomes - 1 {
					gs.applyMember(memberKey(gate, first+i, Outcome(bits.TrailingZeros8(outcomes))), &h)
				}
			}
		}
	}
	m.end, m.sinceSnapshot = s.End, 0
	return rest.Err
}
