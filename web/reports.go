package web

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"maps"
	"slices"

	"github.com/shareq-go/shareq/inspect"
)

const shownGates, shownJobsOfWorker = 100, 10

func loadWorkers(ctx context.Context, r *request) (inspect.Workers, error) {
	workers, err := r.Queue.inspector.Workers(ctx)
	for i, w := range workers.Answered {
		workers.Answered[i].Jobs = w.Jobs[:min(len(w.Jobs), shownJobsOfWorker)]
	}
	return workers, err
}

// gateRow is a gate with its key redacted.
type gateRow struct {
	inspect.Gate
	AllLink, WaitingLink string
}

// HasCosts reports whether the numbers of its jobs do not say how much of the limit is used.
func (g gateRow) HasCosts() bool { return g.Used > g.Holding+g.Spent }

func loadGates(ctx context.Context, r *request) (rows []gateRow, err error) {
	gates, err := r.Queue.inspector.Gates(ctx, shownGates)
	if err != nil {
		return nil, err
	}
	kinds, err := r.kindsAtGates(ctx, gates)
	for i, g := range gates {
		key := r.redactGateKey(r.Queue, kinds[i], g.Key)
		row := gateRow{Gate: g, AllLink: gateLink(r.Queue, "all", g.Rule, g.Key, key), WaitingLink: gateLink(r.Queue, "waiting", g.Rule, g.Key, key)}
		row.Key = key
		rows = append(rows, row)
	}
	return rows, err
}

// kindsAtGates returns the kind of each gate's first job, or "". Only a hook needs it.
func (r *request) kindsAtGates(ctx context.Context, gates []inspect.Gate) ([]string, error) {
	kinds, gatesOf := make([]string, len(gates)), map[string][]int{}
	for i, g := range gates {
		if ids := slices.Concat(g.Holders, g.Waiters); len(ids) > 0 {
			gatesOf[ids[0]] = append(gatesOf[ids[0]], i)
		}
	}
	if r.handler.cfg.Redact == nil || len(gatesOf) == 0 {
		return kinds, nil
	}
	jobs, _, err := r.Queue.inspector.Jobs(ctx, inspect.Filter{IDs: slices.Collect(maps.Keys(gatesOf))}, inspect.Page{MaxValueBytes: 1})
	for _, job := range jobs {
		for _, i := range gatesOf[job.ID] {
			kinds[i] = job.Kind
		}
	}
	return kinds, err
}

type batchList struct {
	Batches []inspect.BatchStatus
	Pages   pageLinks

	ID       string // if one batch is asked for
	IsQueued bool   // the gates know nothing of that one yet, but it has members
}

func loadBatches(ctx context.Context, r *request) (list batchList, err error) {
	in := r.Queue.inspector
	if list.ID = r.param("id"); list.ID == "" {
		p := r.paging()
		list.Batches, p.next, err = in.Batches(ctx, inspect.Page{Limit: pageSize, Cursor: p.cursor})
		list.Pages = p.links(func(pairs ...string) string { return r.Queue.Link("batches", pairs...) })
		return list, err
	}
	batch, err := in.Batch(ctx, list.ID)
	if !errors.Is(err, inspect.ErrUnknownBatch) {
		list.Batches = []inspect.BatchStatus{batch}
		return list, err
	}
	members, _, err := in.Jobs(ctx, inspect.Filter{Batch: list.ID, States: unfinished}, inspect.Page{Limit: 1, MaxValueBytes: 1, Progress: r.progress})
	list.IsQueued = len(members) > 0
	return list, err
}

type finding struct{ inspect.Finding }

// Key names a finding by what its fix will do, so that no other fix than the one shown is carried out.
func (f finding) Key() string {
	sum := sha256.Sum256([]byte(f.Subject + "\x00" + f.Remedy))
	return hex.EncodeToString(sum[:12])
}

type diagnosis struct{ Problems, Passed []finding }

func loadDoctor(ctx context.Context, r *request) (d diagnosis, err error) {
	findings, err := r.Queue.diagnose(ctx)
	if err == nil {
		r.Queue.resample(ctx) // so that the header is as new as the page
	}
	for _, f := range findings {
		if f.Severity == inspect.SeverityOK {
			d.Passed = append(d.Passed, finding{f})
		} else {
			d.Problems = append(d.Problems, finding{f})
		}
	}
	rank := func(f finding) int {
		return slices.Index([]bool{f.Severity == inspect.SeverityFault, f.Subject == inspect.SubjectJobs, true}, true)
	}
	slices.SortStableFunc(d.Problems, func(a, b finding) int { return cmp.Compare(rank(a), rank(b)) })
	return d, err
}
