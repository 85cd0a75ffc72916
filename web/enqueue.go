package web

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/display"
	"github.com/shareq-go/shareq/internal/sealing"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/seal"
)

// newJob is the form as it was typed, so that a mistake loses nothing.
type newJob struct {
	Kind, Args, Headers, ID, Key, Tenant, Priority, Delay string
	formTrouble
}

func loadNewJob(_ context.Context, r *request) (newJob, error) {
	return newJob{Kind: r.param("kind")}, nil
}

func enqueue(r *request) {
	form := typedJob(r)
	submit(r, "new", "New job", &form, &form.formTrouble, form.send)
}

func typedJob(r *request) newJob {
	return newJob{
		Kind: r.param("kind"), Args: r.http.Form.Get("args"), Headers: r.param("headers"),
		ID: r.param("id"), Key: r.param("key"), Tenant: r.param("tenant"), Priority: r.param("priority"), Delay: r.param("delay"),
	}
}

func (f *newJob) send(ctx context.Context, r *request) (next string, err error) {
	args, options, err := f.parse()
	if err != nil {
		return "", err
	}
	sent := false
	opts := []shareq.QueueOption{shareq.WithEnqueueHook(func(context.Context, *kgo.Record) func(error) {
		sent = true
		return nil
	})}
	queue, err := shareq.NewQueue(r.handler.client, r.Queue.Name, append(opts, r.Queue.options...)...)
	if err != nil {
		return "", err
	}
	id, err := shareq.NewTask[[]byte](f.Kind).Enqueue(ctx, queue, args, options...)
	_, lacksKey := errors.AsType[*sealing.UnavailableError](err)
	if err != nil && (!sent || lacksKey || errors.Is(err, seal.ErrErased)) { // it was refused for what the form says
		return "", badInput("%s", sentence(strings.TrimPrefix(err.Error(), "shareq: ")))
	}
	r.logChange("enqueue", f.Kind, err, slog.String("job", id))
	if errors.Is(err, shareq.ErrEnqueueUnconfirmed) {
		return "", refuse(http.StatusGatewayTimeout, "Kafka did not answer, so the job may or may not be enqueued.", "Look for the id "+id+" before you try again.")
	}
	return r.Queue.Link("job", "id", id, "done", "enqueued"), err
}

func (f *newJob) parse() (args []byte, options []shareq.EnqueueOption, err error) {
	if f.Kind == "" || len(f.Kind) > wire.MaxNameBytes {
		return nil, nil, badField("kind", "The kind must have 1 to %d bytes. It is the name that the task was declared with.", wire.MaxNameBytes)
	}
	if args, err = parseJSON("args", f.Args); err != nil {
		return nil, nil, err
	}
	if args == nil {
		args = []byte("{}")
	}
	options, err = f.options()
	return args, options, err
}

func (f *newJob) options() (options []shareq.EnqueueOption, err error) {
	for line := range strings.Lines(f.Headers) {
		if strings.TrimSpace(line) == "" {
			continue
		}
		name, value, err := parseHeader(line)
		if err != nil {
			return nil, badField("headers", "%v", err)
		}
		options = append(options, shareq.Header(name, value))
	}
	if f.ID != "" {
		options = append(options, shareq.ID(f.ID))
	}
	if f.Tenant != "" {
		options = append(options, shareq.Tenant(f.Tenant))
	}
	if f.Priority != "" {
		priority, err := wire.ParsePriority([]byte(f.Priority))
		if err != nil {
			return nil, badField("priority", "The priority %v.", err)
		}
		options = append(options, shareq.Priority(int(priority)))
	}
	if f.Key != "" {
		options = append(options, shareq.Key(f.Key))
	}
	if f.Delay != "" {
		delay, err := display.ParseDuration(f.Delay)
		if err != nil {
			return nil, badField("delay", "The delay %v.", err)
		}
		options = append(options, shareq.After(delay))
	}
	return options, nil
}
