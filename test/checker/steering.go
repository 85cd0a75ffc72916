package checker

import (
	"errors"
	"iter"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/status"
	"github.com/shareq-go/shareq/internal/tail"
	"github.com/shareq-go/shareq/test/workload"
)

// HearWithin is how long a worker that is cut off may go on starting jobs, with a margin for the ledger's entry.
const HearWithin = tail.StaleAfter + 500*time.Millisecond

// Outcome is what the status that counts says of a job.
type Outcome struct {
	state     status.State
	hasResult bool // which is the job's number

	hasTwoEnds bool // a job with steps that has the id has statuses of both
}

// ReadOutcomes takes the records of one status topic, and adds the outcomes of their jobs.
func ReadOutcomes(records iter.Seq2[*kgo.Record, error], outcomes map[uint32]Outcome) error {
	var index status.Index
	opener := workload.NewOpener()
	written := map[string]map[int64]Outcome{}                  // by id and offset
	ends, twoEnds := map[string]status.State{}, map[int]bool{} // by birth and id; by job
	for raw, err := range records {
		if err != nil {
			return err
		}
		record, err := status.Decode(raw)
		if err == nil && record.Parent != "" {
			continue
		}
		number := strings.TrimSuffix(record.ID, "/callback")
		job, idErr := strconv.Atoi(number)
		if err = errors.Join(err, idErr); err != nil {
			return err
		}
		index.Apply(raw)
		if written[record.ID] == nil {
			written[record.ID] = map[int64]Outcome{}
		}
		if record.Sealed {
			record.Result = opener.Result(record.Kind, record.Tenant, record.Result)
		}
		written[record.ID][raw.Offset] = Outcome{state: record.State, hasResult: string(record.Result) == number}
		offset, _, _ := index.Find(record.ID, time.Now())
		if key := record.Birth.String() + record.ID; record.State.Ended() && record.Steps != nil {
			twoEnds[job] = twoEnds[job] || (ends[key] != "" && ends[key] != record.State)
			ends[key] = record.State
		}
		outcome := written[record.ID][offset]
		outcome.hasTwoEnds = twoEnds[job]
		outcomes[uint32(job)] = outcome
	}
	return nil
}

// CheckSteering adds the jobs that break the rules of pauses and statuses.
func (f Findings) CheckSteering(events []workload.Event, outcomes map[uint32]Outcome) {
	var since workload.Moment // of the tenant's pause; zero while there is none
	for _, e := range events {
		switch {
		case e.Type == workload.TenantPaused:
			since = e.At
		case e.Type == workload.TenantResumed:
			since = 0
		case e.Type == workload.Started && since != 0 && workload.IsPausedTenants(e.Job) && e.At > since.Add(HearWithin):
			f.Broken[ErrRanPaused] = append(f.Broken[ErrRanPaused], e.Job)
		}
	}
	f.CheckEnds(outcomes)
	for job, h := range f.Jobs {
		truthful := map[status.State]bool{
			status.Succeeded: h.Has(workload.Succeeded) && outcomes[job].hasResult,
			status.Dead:      len(h.Letters) > 0,
			status.Cancelled: h.withdrawnAt != 0,
			status.Skipped:   workload.IsUnique(job) || workload.IsDebounced(job) || workload.IsResentCallback(job), // a status is that of an id's newest job
		}
		if h.Confirmed() && workload.FamilyOf(job) != workload.Bystander && !truthful[outcomes[job].state] {
			f.Broken[ErrFalseStatus] = append(f.Broken[ErrFalseStatus], job)
		}
	}
}
