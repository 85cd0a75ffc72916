package wait

// firstWithinLimit returns the waiter that is due at the gate of a concurrency limit, a rate or an order, or nil.
// Jobs go in the log's order, so two owners that overlap choose the same.
func (g *gate) firstWithinLimit() *entry {
	if g.waiting.len() == 0 || g.held.len() >= max(g.rule.Limit, 1) {
		return nil
	}
	return g.waiting.front()
}
