package web

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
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
	Kind, Args, Headers, ID, Key, Tenant, Delay string
	Trouble                                     *problem
}

func loadNewJob(_ context.Context, r *request) (newJob, error) {
	return newJob{Kind: r.param("kind")}, nil
}

func enqueue(r *request) {
	form := newJob{
		Kind: r.param("kind"), Args: r.http.Form.Get("args"), Headers: r.param("headers"),
		ID: r.param("id"), Key: r.param("key"), Tenant: r.param("tenant"), Delay: r.param("delay"),
	}
	switch next, err := r.once(inQueue(form.send)); {
	case err == nil:
		redirect(r.w, next)
	case r.Queue == nil:
		r.showError(err)
	default:
		form.Trouble, r.Route = problemOf(err), "new"
		r.begin(form.Trouble.status, "New job")
		write(r, "new", "New job", form)
	}
}

// TroubleAt returns the form's trouble if it is with a field. That of no one field has the name "".
func (f newJob) TroubleAt(field string) *problem {
	if f.Trouble == nil || f.Trouble.Field != field {
		return nil
	}
	return f.Trouble
}

func badField(field, format string, args ...any) error {
	return &problem{status: http.StatusBadRequest, Text: fmt.Sprintf(format, args...), Field: field}
}

func (f newJob) send(ctx context.Context, r *request) (next string, err error) {
	if f.Kind == "" || len(f.Kind) > wire.MaxNameBytes {
		return "", badField("kind", "The kind must have 1 to %d bytes. It is the name that the task was declared with.", wire.MaxNameBytes)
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
	id, err := shareq.NewTask[[]byte](f.Kind).Enqueue(ctx, queue, args, options...)
	if err != nil && !sent { // it was refused for what the form says
		return "", badInput("%s", sentence(strings.TrimPrefix(err.Error(), "shareq: ")))
	}
	r.logChange("enqueue", f.Kind, err, slog.String("job", id))
	if errors.Is(err, shareq.ErrEnqueueUnconfirmed) {
		return "", refuse(http.StatusGatewayTimeout, "Kafka did not answer, so the job may or may not be enqueued.", "Look for the id "+id+" before you try again.")
	}
	return r.Queue.Link("job", "id", id, "done", "enqueued"), err
}

func parseArgs(text string) ([]byte, error) {
	if strings.TrimSpace(text) == "" {
		text = "{}"
	}
	var value json.RawMessage
	err := json.Unmarshal([]byte(text), &value)
	switch syntax, isSyntax := errors.AsType[*json.SyntaxError](err); {
	case !utf8.ValidString(text):
		return nil, badField("args", "The arguments are not UTF-8 text.")
	case isSyntax && strings.ContainsAny(text, "“”"):
		return nil, badField("args", "%s: the arguments have curly quotes, and JSON needs straight ones.", placeOf(text, syntax.Offset))
	case isSyntax:
		return nil, badField("args", "%s: the arguments are not one JSON value: %v.", placeOf(text, syntax.Offset), err)
	}
	var args bytes.Buffer
	err = cmp.Or(err, json.Compact(&args, value))
	return args.Bytes(), err
}

// placeOf names the last of the first bytes of a text, counting characters.
func placeOf(text string, bytesRead int64) string {
	before := text[:max(bytesRead-1, 0)]
	line := before[strings.LastIndexByte(before, '\n')+1:]
	return fmt.Sprintf("Line %d, column %d", strings.Count(before, "\n")+1, utf8.RuneCountInString(line)+1)
}

func (f newJob) options() (options []shareq.EnqueueOption, err error) {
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
