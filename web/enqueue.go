package web

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/display"
	"github.com/shareq-go/shareq/internal/wire"
)

// newJob is the form as it was typed, so that a mistake loses nothing.
type newJob struct {
	Kind, Args, Headers, ID, Key, Delay string
	Trouble                             *problem
}

func loadNewJob(_ context.Context, r *request) (newJob, error) {
	return newJob{Kind: r.param("kind")}, nil
}

func enqueue(r *request) {
	form := newJob{Kind: r.param("kind"), Args: r.param("args"), Headers: r.param("headers"), ID: r.param("id"), Key: r.param("key"), Delay: r.param("delay")}
	ctx, cancel := context.WithTimeout(r.http.Context(), changeTimeout)
	defer cancel()
	switch id, err := inQueue(form.send)(ctx, r); {
	case err == nil:
		redirect(r.w, r.Queue.Link("job", "id", id, "done", "enqueued"))
	case r.Queue == nil:
		r.showError(err)
	default:
		form.Trouble, r.Route = problemOf(err), "new"
		r.begin(form.Trouble.status, "New job")
		write(r, "new", "New job", form)
	}
}

func (f newJob) send(ctx context.Context, r *request) (id string, err error) {
	if f.Kind == "" || len(f.Kind) > wire.MaxNameBytes {
		return "", badInput("The kind must have 1 to %d bytes. It is the name that the task was declared with.", wire.MaxNameBytes)
	}
	args, err := parseArgs(f.Args)
	if err != nil {
		return "", err
	}
	options, err := f.options()
	if err != nil {
		return "", err
	}
	sent := false
	queue, err := shareq.NewQueue(r.handler.client, r.Queue.Name, shareq.WithEnqueueHook(func(context.Context, *kgo.Record) func(error) {
		sent = true
		return nil
	}))
	if err != nil {
		return "", err
	}
	id, err = shareq.NewTask[[]byte](f.Kind).Enqueue(ctx, queue, args, options...)
	if err != nil && !sent { // it was refused for what the form says
		return "", badInput("%s", sentence(strings.TrimPrefix(err.Error(), "shareq: ")))
	}
	r.logChange("enqueue", f.Kind, err, slog.String("job", id))
	if errors.Is(err, shareq.ErrEnqueueUnconfirmed) {
		return "", refuse(http.StatusGatewayTimeout, "Kafka did not answer, so the job may or may not be enqueued.", "Look for the id "+id+" before you try again.")
	}
	return id, err
}

func parseArgs(text string) ([]byte, error) {
	if text == "" {
		text = "{}"
	}
	var args bytes.Buffer
	switch err := json.Compact(&args, []byte(text)); {
	case !utf8.ValidString(text):
		return nil, badInput("The arguments are not UTF-8 text.")
	case err != nil && strings.ContainsAny(text, "“”"):
		return nil, badInput("The arguments are not JSON: they have curly quotes, and JSON needs straight ones.")
	case err != nil:
		return nil, badInput("The arguments are not one JSON value: %v.", err)
	}
	return args.Bytes(), nil
}

func (f newJob) options() (options []shareq.EnqueueOption, err error) {
	for line := range strings.Lines(f.Headers) {
		if strings.TrimSpace(line) == "" {
			continue
		}
		name, value, err := parseHeader(line)
		if err != nil {
			return nil, err
		}
		options = append(options, shareq.Header(name, value))
	}
	if f.ID != "" {
		options = append(options, shareq.ID(f.ID))
	}
	if f.Key != "" {
		options = append(options, shareq.Key(f.Key))
	}
	if f.Delay != "" {
		delay, err := display.ParseDuration(f.Delay)
		if err != nil {
			return nil, badInput("The delay %v.", err)
		}
		options = append(options, shareq.After(delay))
	}
	return options, nil
}
