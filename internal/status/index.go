package status

import (
	"cmp"
	"hash/maphash"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/wire"
)

// The ranks of one job's records. Any other ranks by the job's runs, below these.
const (
	rankGaveWay   = math.MaxUint32 - 2
	rankEnded     = math.MaxUint32 - 1
	rankSucceeded = math.MaxUint32
)

// mostJobs bounds the jobs that are kept for one id, of which all but one may yet give way.
const mostJobs = 8

// mostExpired bounds Index.expired.
const mostExpired = 50_000

var seed = maphash.MakeSeed()

// Index is where each job's status stands in one partition. The zero value is empty. It is
// a tail.State, and safe for concurrent use.
//
// It keeps a hash of each id, so a reader must compare the id of the record that it finds.
type Index struct {
	mu      sync.Mutex
	entries map[uint64]entry // the one that counts
	// rivals has all jobs of an id, oldest first, while the newest has not ended. That one may be
	// skipped as a duplicate, and then an earlier one counts again.
	rivals  map[uint64][]entry
	pruneAt int // entries
	// expired has when some of the entries that were pruned expired, so that a search can say why it finds none.
	expired map[uint64]uint32
}

type entry struct {
	offset  int64
	job     wire.Identity
	rank    uint32
	expires uint32 // Unix seconds
	written int64  // Unix milliseconds
	end     int8   // its state's place in ends, or -1
}

func (e entry) isExpired(now time.Time) bool { return int64(e.expires) < now.Unix() }

// isFinal reports whether the job has ended without giving way.
func (e entry) isFinal() bool { return e.rank >= rankEnded }

func rankOf(r *Record) uint32 {
	switch {
	case r.GaveWay:
		return rankGaveWay
	case r.State == Succeeded:
		return rankSucceeded
	case r.State.Ended():
		return rankEnded
	case r.State == Running:
		return uint32(2 * r.Runs)
	}
	return uint32(2*r.Runs + 1)
}

// Apply keeps the record if it counts. Of an id's jobs that is the newest which has not given way. Of a
// job's records it is a success, then another end, then that with the most runs, then the last written.
func (x *Index) Apply(record *kgo.Record) {
	r, err := decodeHead(record)
	if err != nil || record.Value == nil {
		return
	}
	e := entry{offset: record.Offset, job: r.Birth.Identity(), rank: rankOf(&r), expires: uint32(min(max(r.Expires.Unix(), 0), math.MaxUint32))}
	e.written, e.end = record.Timestamp.UnixMilli(), int8(slices.Index(ends[:], r.State))
	id := maphash.String(seed, r.ID)
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.entries == nil {
		x.entries, x.rivals = map[uint64]entry{}, map[uint64][]entry{}
	}
	jobs := x.rivals[id]
	if only, found := x.entries[id]; found && jobs == nil {
		jobs = append(make([]entry, 0, 2), only)
	}
	jobs = withRecord(jobs, e)
	x.entries[id] = countingOne(jobs)
	if len(jobs) > 1 {
		x.rivals[id] = jobs
	} else {
		delete(x.rivals, id)
	}
	if len(x.entries) > x.pruneAt {
		x.prune(time.Now())
	}
}

// withRecord adds a record to an id's jobs, and leaves out those that can no longer count.
func withRecord(jobs []entry, e entry) []entry {
	i, found := slices.BinarySearchFunc(jobs, e, func(a, b entry) int { return a.job.Compare(b.job) })
	if !found {
		jobs = slices.Insert(jobs, i, e)
	} else if e.rank >= jobs[i].rank {
		jobs[i] = e
	}
	for i, job := range slices.Backward(jobs) {
		if job.isFinal() {
			jobs = jobs[i:]
			break
		}
	}
	if len(jobs) > mostJobs {
		needless := slices.IndexFunc(jobs[:mostJobs], func(job entry) bool { return job.rank == rankGaveWay })
		if needless < 0 { // the first two are most likely an earlier job, and the one that the rest will give way to
			needless = 2
		}
		jobs = slices.Delete(jobs, needless, needless+1)
	}
	return jobs
}

func countingOne(jobs []entry) entry {
	for _, job := range slices.Backward(jobs) {
		if job.rank != rankGaveWay {
			return job
		}
	}
	return jobs[len(jobs)-1]
}

func (x *Index) prune(now time.Time) {
	for id, e := range x.entries {
		if e.isExpired(now) && !slices.ContainsFunc(x.rivals[id], func(rival entry) bool { return !rival.isExpired(now) }) {
			delete(x.entries, id)
			delete(x.rivals, id)
			if x.expired == nil || len(x.expired) == mostExpired {
				x.expired = map[uint64]uint32{}
			}
			x.expired[id] = e.expires
		}
	}
	x.pruneAt = len(x.entries)*3/2 + 1024
}

// Reset empties the index.
func (x *Index) Reset() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.entries, x.rivals, x.expired, x.pruneAt = nil, nil, nil, 0
}

// Find returns the offset of the status that counts for an id, and whether that is an end.
func (x *Index) Find(id string, now time.Time) (offset int64, ended, found bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	e, found := x.counting(maphash.String(seed, id), now)
	return e.offset, e.rank >= rankGaveWay, found
}

func (x *Index) counting(id uint64, now time.Time) (entry, bool) {
	e, found := x.entries[id]
	if jobs := x.rivals[id]; jobs != nil && e.isExpired(now) {
		e = jobs[len(jobs)-1]
	}
	if !found || e.isExpired(now) {
		return entry{}, false
	}
	return e, true
}

// ExpiredAt is for an id that Find has no status of. It returns when that expired, or zero if the index cannot tell.
func (x *Index) ExpiredAt(id string) time.Time {
	x.mu.Lock()
	defer x.mu.Unlock()
	hash := maphash.String(seed, id)
	if seconds := cmp.Or(x.entries[hash].expires, x.expired[hash]); seconds > 0 {
		return time.Unix(int64(seconds), 0)
	}
	return time.Time{}
}

// EachEnd visits the ends among the statuses that Find returns, in no order. visit must not use the index.
func (x *Index) EachEnd(now time.Time, visit func(state State, offset int64, written time.Time)) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for id, e := range x.entries {
		found := true
		if e.isExpired(now) {
			e, found = x.counting(id, now)
		}
		if found && e.end >= 0 {
			visit(ends[e.end], e.offset, time.UnixMilli(e.written))
		}
	}
}

// Covers reports whether what Find returns has taken a job into account: that job has a status, or a later one counts.
func (x *Index) Covers(id string, birth wire.Birth) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	hash, job := maphash.String(seed, id), birth.Identity()
	e, found := x.entries[hash]
	isIt := func(e entry) bool { return e.job.Compare(job) == 0 }
	return found && (isIt(e) || (e.rank != rankGaveWay && e.job.Compare(job) > 0) || slices.ContainsFunc(x.rivals[hash], isIt))
}
