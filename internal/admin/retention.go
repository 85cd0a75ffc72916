package admin

import "strings"

// KeepsAll reports whether a topic has an empty cleanup.policy, with which neither
// retention nor compaction removes a record.
func (s Settings) KeepsAll() bool {
	policy, known := s["cleanup.policy"]
	return known && strings.TrimSpace(policy.Value) == ""
}

// Compacts reports whether compaction is part of a topic's cleanup.policy.
func (s Settings) Compacts() bool { return strings.Contains(s["cleanup.policy"].Value, "compact") }
