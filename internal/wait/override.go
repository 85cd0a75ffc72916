package wait

import (
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/wire"
)

// Override is an operator's number for one gate: a limit in place of the code's or, for the rule of a fair
// queue, a tenant's weight. It lies beside the gate's entries, so an owner sees it in one order with them.
type Override struct {
	Rule   rule.ID
	Key    string
	Number int // 0 removes the override
	By     string
	At     time.Time
}

// Record returns the override as it is stored, if gates are spread over so many partitions.
func (o Override) Record(spread int) *kgo.Record {
	key := wire.EntryKey{Gate: gateID(o.Rule, o.Key)}
	record := &kgo.Record{Key: recordKey(overridePrefix, key), Partition: gatePartition(o.Rule, key.Gate, spread)}
	if o.Number > 0 {
		head := gateHead{form: formOverride, rule: rule.Rule{ID: o.Rule, Limit: o.Number}, at: o.At.UnixMicro(), kind: o.By, key: o.Key}
		record.Value = head.append(nil)
	}
	return record
}

// OverrideOf reads a record that [Machine.Overrides] has named.
func OverrideOf(raw *kgo.Record) Override {
	h, _ := decodeGateHead(raw.Value)
	id := rule.ID{Type: h.rule.Type, Name: strings.Clone(h.rule.Name)}
	return Override{Rule: id, Key: strings.Clone(h.key), Number: h.rule.Limit, By: strings.Clone(h.kind), At: time.UnixMicro(h.at)}
}

type override struct {
	number int
	ref    Ref
}

// applyOverride takes 0 for a tombstone.
func (gs *gates) applyOverride(gate [12]byte, number int, ref Ref) {
	if gs.overrides == nil {
		gs.overrides = map[[12]byte]override{}
	}
	if gs.overrides[gate] = (override{number: number, ref: ref}); number <= 0 {
		delete(gs.overrides, gate)
	}
	gs.noteChangeOf(gate)
}

// Overrides returns the records of those that are in force, in no order.
func (m *Machine) Overrides() []Ref {
	refs := make([]Ref, 0, len(m.gates.overrides))
	for _, o := range m.gates.overrides {
		refs = append(refs, o.ref)
	}
	return refs
}
