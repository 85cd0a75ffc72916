package share

import (
	"math"
	"time"

	"github.com/shareq-go/shareq/internal/idle"
)

const (
	// ackLinger lets acknowledgements gather, since each request costs a replicated write.
	ackLinger = 10 * time.Millisecond

	// errorPause keeps a session from spinning on a broker that is in trouble.
	errorPause = 100 * time.Millisecond

	// A renewal writes nothing, and is the only way to learn that the connection,
	// and with it every lock, has gone.
	maxRenewInterval = 2 * time.Second

	// promptWait is how long a fetch may park while somebody waits for its end.
	promptWait = 2 * time.Millisecond

	maxFetchBytes = 8 << 20
)

func renewInterval(lock time.Duration) time.Duration { return min(lock/3, maxRenewInterval) }

// pollWait returns how long a fetch may park. No acknowledgement can pass a parked
// fetch, and another member's RELEASE does not wake one.
func pollWait(emptyPolls int, holding, acksPressing bool, lock time.Duration) time.Duration {
	first, longest := 25*time.Millisecond, time.Second
	if holding {
		longest = 100 * time.Millisecond
	}
	if acksPressing { // a caller waits for them, or the fetch itself does because the window is full
		first = promptWait
	}
	wait := min(first<<min(emptyPolls, 10), longest)
	if wait == time.Second {
		wait = idle.Pause(wait)
	}
	return min(wait, lock/4) // a lock counts from when its fetch was sent
}

// quota keeps a session's fetches within the broker's. A throttled fetch is emptied
// after its records were acquired, which costs each of them a delivery.
type quota struct {
	strikes int
	limit   int // records per fetch; 0 for none
}

// throttled returns how long not to fetch.
func (q *quota) throttled(asked int, throttle time.Duration) time.Duration {
	q.strikes++
	q.limit = max(asked/4, 1)
	return min(max(throttle, 500*time.Millisecond)<<min(q.strikes-1, 8), time.Minute)
}

func (q *quota) passed(got int) {
	q.strikes = 0
	if q.limit > 0 && got >= q.limit {
		if q.limit += q.limit/16 + 1; q.limit > math.MaxInt16 {
			q.limit = 0
		}
	}
}

func (q *quota) cap(demand Demand) Demand {
	if q.limit > 0 && demand.Records >= q.limit {
		demand.Records, demand.Roughly = q.limit, false
	}
	return demand
}
