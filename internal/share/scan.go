package share

import (
	"context"
	"maps"
)

// maxScanRecords bounds a scan's fetches, which double while they bring late records.
const maxScanRecords = 256

// scan looks for the late records of all of a session's partitions. The broker hands out
// a partition's lowest offsets first, so one that yields another record has no late ones left.
type scan struct {
	left    routes // nil before the first fetch
	records int
}

// fetchForScan makes the scan's next fetch, and reports whether that was its last.
func (s *session) fetchForScan(ctx context.Context, routed routes, demand Demand) (done bool) {
	wide := s.now() >= s.scope.narrowUntil
	if s.scan.left == nil {
		s.scan = scan{left: maps.Clone(s.partitionsOf(routed, wide)), records: 1}
	}
	maps.DeleteFunc(s.scan.left, func(id partitionID, _ bool) bool { _, stays := routed[id]; return !stays })
	if len(s.scan.left) == 0 {
		// The partitions with locks go back into the session, or a crash would not free those.
		demand.Records = 1
		s.fetch(ctx, s.partitionsOf(routed, false), demand, false)
		return true
	}

	demand.Records = s.scan.records
	got := s.fetch(ctx, maps.Clone(s.scan.left), s.quota.cap(demand), wide)
	s.scan.advance(got.lastLate)
	return false
}

// advance takes, for each partition that a fetch brought records from, whether its last was late.
func (c *scan) advance(lastLate map[partitionID]bool) {
	if len(lastLate) == 0 {
		clear(c.left)
	}
	next := 1
	for id, late := range lastLate {
		if late {
			next = min(2*c.records, maxScanRecords)
		} else {
			delete(c.left, id)
		}
	}
	c.records = next
}
