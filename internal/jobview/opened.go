package jobview

import (
	"cmp"
	"context"
	"slices"

	"github.com/shareq-go/shareq/internal/sealing"
	"github.com/shareq-go/shareq/internal/wire"
)

// Opened returns the job as it is to be shown. Of what the keys cannot open, arguments stay sealed, texts are
// hidden, and the rest is left out. The job itself does not change, since its record may be written again.
func (j *Job) Opened(ctx context.Context, keys *sealing.Keyring) *Job {
	if j.Seal == nil && len(j.Steps) == 0 {
		return j
	}
	job, own := *j, &sealing.Job{Keys: keys, Seal: j.Seal}
	note := func(err error) { job.Unopened = cmp.Or(job.Unopened, err) }
	openText := func(text *string) {
		var err error
		*text, err = own.OpenText(ctx, *text)
		note(err)
	}
	var err error
	if j.Copy != nil {
		job.Copy, err = openCopy(ctx, keys, *j.Copy)
		note(err)
	}
	job.Result, err = own.OpenJSON(ctx, sealing.Result, j.Result)
	note(err)
	openText(&job.Error)
	job.Attempts, job.Events, job.Steps = slices.Clone(j.Attempts), slices.Clone(j.Events), slices.Clone(j.Steps)
	for i := range job.Attempts {
		openText(&job.Attempts[i].Error)
	}
	for i := range job.Events {
		openText(&job.Events[i].Error)
	}
	for i, step := range job.Steps {
		job.Steps[i], err = step.Opened(ctx, own)
		note(err)
	}
	return &job
}

func openCopy(ctx context.Context, keys *sealing.Keyring, c wire.Copy) (*wire.Copy, error) {
	job := &sealing.Job{Keys: keys, Seal: c.Seal()}
	if job.Seal == nil || c.AtSource {
		return &c, nil
	}
	checkpoint, checkpointErr := job.OpenJSON(ctx, sealing.Checkpoint, []byte(c.Checkpoint))
	if c.Checkpoint = string(checkpoint); c.Value == nil { // a page has left it out
		return &c, checkpointErr
	}
	value, err := job.OpenValue(ctx, c.Value)
	if err == nil {
		c.Value, c.Headers, c.Sealed = value, wire.Opened(slices.Clone(c.Headers)), false
	}
	return &c, cmp.Or(err, checkpointErr)
}

// visibleError is the job's error for a reader without keys.
func (j *Job) visibleError() string { return j.Seal.HideText(j.Error) }

// OpenErrors has a search for a text look into the errors of sealed jobs.
func (f *Filter) OpenErrors(ctx context.Context, keys *sealing.Keyring) {
	f.errorOf = func(j *Job) string {
		text, _ := (&sealing.Job{Keys: keys, Seal: j.Seal}).OpenText(ctx, j.Error) // or else it is hidden
		return text
	}
}
