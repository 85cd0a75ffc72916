package web

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"

	"github.com/shareq-go/shareq"
)

// request is one that has been authorised. Templates use what it exports.
type request struct {
	handler *Handler
	http    *http.Request
	w       http.ResponseWriter

	User  User
	Route string
	Queue *queue // nil on a page of no one queue

	progress func(searched, total int64) // set while a page loads
}

func (r *request) param(name string) string { return strings.TrimSpace(r.http.Form.Get(name)) }

// Queues returns those that are known, for the navigation.
func (r *request) Queues() []*queue { return r.handler.queues.all() }

var notices = map[string]string{
	"paused":   "Paused. Jobs that are running will finish.",
	"resumed":  "Resumed.",
	"enqueued": "The job is enqueued.",
	"fixed":    "The fix was carried out.",
}

// Notice says what the change before this page did. An address can choose it, but not word it.
func (r *request) Notice() string { return notices[r.param("done")] }

// logChange logs a change that was made or tried. what must have no payload and no header's value.
func (r *request) logChange(action, what string, err error, more ...slog.Attr) {
	logChange(r.handler.cfg.Logger, r.User, r.Queue, action, what, err, more...)
}

func logChange(logger *slog.Logger, user User, q *queue, action, what string, err error, more ...slog.Attr) {
	level, attrs := slog.LevelInfo, []slog.Attr{
		slog.String("user", user.Name), slog.String("action", action), slog.String("queue", q.Name), slog.String("group", q.Group), slog.String("target", what),
	}
	if err != nil {
		level, attrs = slog.LevelWarn, append(attrs, slog.String("error", err.Error()))
	}
	logger.LogAttrs(context.Background(), level, "change from the web interface", append(attrs, more...)...)
}

// link returns a relative address, without the parameters whose values are empty.
func link(route string, pairs ...string) string {
	query := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			query.Set(pairs[i], pairs[i+1])
		}
	}
	return strings.TrimSuffix("./"+route+"?"+query.Encode(), "?")
}

// problem is an error as a page shows it.
type problem struct {
	status       int
	Text, Remedy string
}

func (p *problem) Error() string { return p.Text }

func refuse(status int, text, remedy string) error { return &problem{status, text, remedy} }

func badInput(format string, args ...any) error {
	return refuse(http.StatusBadRequest, fmt.Sprintf(format, args...), "")
}

// problemOf returns nil for nil.
func problemOf(err error) *problem {
	if p, ok := errors.AsType[*problem](err); ok || err == nil {
		return p
	}
	if fixable, ok := errors.AsType[*shareq.RemedyError](err); ok {
		return &problem{http.StatusBadGateway, sentence(fixable.Problem), sentence(fixable.Remedy)}
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return &problem{http.StatusGatewayTimeout, "Kafka did not answer in time.", "Check that the brokers are up and can be reached, and try again."}
	}
	return &problem{http.StatusBadGateway, sentence(err.Error()), "Try again. If it lasts, see what the queue's Doctor page finds."}
}
