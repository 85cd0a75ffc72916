package inspect

import (
	"context"
	"errors"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/kafkalog"
)

// JobWithMessage is [Inspector.Job] with the job's arguments and headers. The message is nil
// if no topic has them any longer.
func (in *Inspector) JobWithMessage(ctx context.Context, id string) (JobStatus, *shareq.Message, error) {
	l, err := in.findJob(ctx, id)
	if err != nil {
		return JobStatus{}, nil, err
	}
	whole := l.sighting
	if l.Tracked && !l.copied { // a status has no payload
		if whole, err = in.findPayload(ctx, l.sighting); err != nil {
			return JobStatus{}, nil, err
		}
	}
	if !whole.copied {
		return l.JobStatus, whole.letter, nil
	}
	message := in.message(whole.job.Job)
	message.Attempt = whole.job.Attempts
	detach(&message)
	return l.JobStatus, &message, nil
}

// findPayload tries the job's first record, and then wherever a copy may be.
func (in *Inspector) findPayload(ctx context.Context, of *sighting) (*sighting, error) {
	record, err := kafkalog.At(ctx, in.client, of.job.Birth.Position)
	if err != nil && !errors.Is(err, kafkalog.ErrGone) && !admin.Missing(err) {
		return nil, err
	}
	if err == nil && (record.Topic == in.names.Queue || record.Topic == in.names.Retry) {
		if first := sightingOfLink(new(in.parseLive(record, "")), of.ID, JobQueued); first != nil {
			return first, nil
		}
	}
	queued, err := in.findQueued(ctx, of.ID)
	if err != nil {
		return nil, err
	}
	elsewhere := new(look)
	err = in.findWaitingOrDead(ctx, of.ID, queued, elsewhere)
	if admin.Denied(err) {
		return of, nil
	}
	return elsewhere.sighting, err
}
