package owner

import "time"

// stallPause is how long full gates must stand still before more jobs are moved to them.
const stallPause = 10 * time.Second

// stall lets a mover go past its limit. The jobs at the gates may all wait for signals, which lie further on in
// the queue, and their timeouts wait for those too. So memory is given up, little by little, to keep the queue from stopping for good.
type stall struct {
	jobs  int // at the gates, since a time
	since time.Time
	limit int // 0 unless the mover may go on to it
}

// makesRoom is asked while the gates are full, and none of their jobs can start.
func (s *stall) makesRoom(jobs int, now time.Time) bool {
	switch {
	case jobs < s.limit:
	case jobs != s.jobs || s.limit != 0:
		*s = stall{jobs: jobs, since: now}
	case now.Sub(s.since) >= stallPause:
		s.limit = jobs + MaxAhead
	}
	return jobs < s.limit
}
