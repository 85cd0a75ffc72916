package web

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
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

func loadSchedules(ctx context.Context, r *request) ([]inspect.Schedule, error) {
	schedules, err := r.Queue.inspector.Schedules(ctx)
	for i, s := range schedules {
		schedules[i].Value = r.redact(Payload{Kind: s.Kind, Args: s.Value}).Args
	}
	return schedules, err
}

func loadGates(ctx context.Context, r *request) ([]inspect.Gate, error) {
	gates, err := r.Queue.inspector.Gates(ctx, shownGates)
	for i, g := range gates {
		gates[i].Key = r.redactGateKey(g.Key)
	}
	return gates, err
}

type batchList struct {
	Batches []inspect.BatchStatus
	Next    string
	IsFirst bool
}

// loadBatches shows one batch if the address has an id.
func loadBatches(ctx context.Context, r *request) (list batchList, err error) {
	if id := r.param("id"); id != "" {
		batch, err := r.Queue.inspector.Batch(ctx, id)
		return batchList{Batches: []inspect.BatchStatus{batch}}, err
	}
	list.IsFirst = r.param("after") == ""
	list.Batches, list.Next, err = r.Queue.inspector.Batches(ctx, inspect.Page{Limit: pageSize, Cursor: r.param("after")})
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
	findings, err := r.Queue.inspector.Diagnose(ctx)
	for _, f := range findings {
		switch f.Severity {
		case inspect.SeverityOK:
			d.Passed = append(d.Passed, finding{f})
		case inspect.SeverityFault:
			d.Problems = slices.Insert(d.Problems, 0, finding{f})
		default:
			d.Problems = append(d.Problems, finding{f})
		}
	}
	return d, err
}
