package control

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/rule"
)

// limitPrefix and a name are the key of a [DeclaredLimit].
const limitPrefix = "limit/"

// DeclaredLimit is what the last worker to start with a limit's name has under that name. It lets an operator's
// override find its gate, and a mistyped one be refused, also while no worker runs.
type DeclaredLimit struct {
	Concurrency bool `json:"concurrency,omitempty"`
	Rate        bool `json:"rate,omitempty"`
	HasKeys     bool `json:"has_keys,omitempty"` // some task gives it a key function
}

// Undeclared returns the records for those of a worker's limits that the view lacks, or has otherwise.
func (v *View) Undeclared(rules rule.Table) (records []*kgo.Record) {
	own := map[string]DeclaredLimit{}
	for _, r := range slices.Concat(slices.Collect(maps.Values(rules))...) {
		if !r.Type.IsLimit() {
			continue
		}
		limit := own[r.Name]
		limit.Concurrency = limit.Concurrency || r.Type == rule.Concurrency
		limit.Rate = limit.Rate || r.Type == rule.Rate
		limit.HasKeys = limit.HasKeys || r.Key != nil
		own[r.Name] = limit
	}
	declared := v.Limits()
	for _, name := range slices.Sorted(maps.Keys(own)) {
		if declared[name] != own[name] {
			records = append(records, &kgo.Record{Key: []byte(limitPrefix + name), Value: encode(own[name])})
		}
	}
	return records
}

// Limits returns the declared ones, by name.
func (v *View) Limits() map[string]DeclaredLimit {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return maps.Clone(v.limits)
}

// applyLimit reports whether a record is about a limit. It needs the view's lock.
func (v *View) applyLimit(record *kgo.Record) bool {
	name, found := bytes.CutPrefix(record.Key, []byte(limitPrefix))
	if !found {
		return false
	}
	if v.limits == nil {
		v.limits = map[string]DeclaredLimit{}
	}
	var limit DeclaredLimit
	if json.Unmarshal(record.Value, &limit) != nil { // as for a tombstone
		delete(v.limits, string(name))
	} else {
		v.limits[string(name)] = limit
	}
	return true
}
