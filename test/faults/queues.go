package main

import (
	"context"

	"github.com/shareq-go/shareq"
)

var bulkTask = shareq.NewTask[plan]("planned-in-bulk")

// queues is faults, for workers of two queues and a bulk handler.
func queues(ctx context.Context, s *suite) error {
	_, err := s.try(ctx, script{queue: "queues", rules: atLeastOnce, twoQueues: true, during: func(ctx context.Context, t *trial) error {
		return t.rounds(ctx, max(s.faults/3, 1))
	}})
	return err
}

// route returns a job's task and queue.
func (l *load) route(p plan) (shareq.Task[plan], *shareq.Queue) {
	kind, queue := task, l.queue
	if l.gating == ruled {
		return ruledTask(p.Job), queue
	}
	if l.urgent == nil {
		return kind, queue
	}
	if p.Job%3 == 0 {
		queue = l.urgent
	}
	if p.Job%2 == 0 && p.Behaviour != slow && p.Behaviour != long && p.Behaviour != resuming {
		kind = bulkTask
	}
	return kind, queue
}

func (p *process) handleMany(ctx context.Context, jobs []shareq.Job[plan]) error {
	errs := make(shareq.JobErrors, len(jobs))
	for i, job := range jobs {
		errs[i] = p.handle(ctx, job)
	}
	return errs
}
