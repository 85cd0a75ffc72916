package status

import (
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
}

type entry struct {
	offset  int64
	job     wire.Identity
	rank    uint32
	expires uint32 // Unix seconds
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
		}
	}
	x.pruneAt = len(x.entries)*3/2 + 1024
}

// Reset empties the index.
func (x *Index) Reset() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.entries, x.rivals, x.pruneAt = nil, nil, 0
}

// Find returns the offset of the status that counts for an id, and whether that is an end.
func (x *Index) Find(id string, now time.Time) (offset int64, ended, found bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	hash := maphash.String(seed, id)
	e, found := x.entries[hash]
	if jobs := x.rivals[hash]; jobs != nil && e.isExpired(now) {
		e = jobs[len(jobs)-1]
	}
	if !found || e.isExpired(now) {
		return 0, false, false
	}
	return e.offset, e.rank >= rankGaveWay, true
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
