package web

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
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
	"paused":     "Paused. Jobs that are running will finish.",
	"resumed":    "Resumed.",
	"not-paused": "That pause had already ended.",
	"enqueued":   "The job was enqueued.",
	"signalled":  "The signal was sent.",
	"fixed":      "The fix was carried out.",
	"not-found":  "The doctor no longer finds that, so there was nothing to fix.",

	"weight-set":       "The weight is set.",
	"limit-set":        "The limit is set.",
	"limit-cleared":    "The code's number applies again.",
	"schedule-put":     "The schedule is stored.",
	"schedule-deleted": "The schedule is deleted. The jobs of its past ticks go on.",
}

// Notice says what the change before this page did, unless another has since undone it. An address can choose it, but not word it.
func (r *request) Notice() string {
	done := r.param("done")
	if id := r.param("pause"); id != "" && r.Queue != nil {
		state := r.Queue.State()
		isPaused := state.Latest != nil && slices.ContainsFunc(state.Latest.PauseList, func(p inspect.Pause) bool { return pauseID(p.Match) == id })
		if !state.Outdated && isPaused != (done == "paused") {
			return ""
		}
	}
	if notices[done] != "" && r.param("twice") != "" {
		return notices[done] + " The form was sent twice, and carried out once."
	}
	return notices[done]
}

// HeaderLink returns the address from which a page that is costly to make keeps its header up to date.
func (r *request) HeaderLink() string {
	return r.Queue.Link("header", "done", r.param("done"), "pause", r.param("pause"), "twice", r.param("twice"))
}

func loadHeader(context.Context, *request) (struct{}, error) { return struct{}{}, nil }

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
	Field        string // of a form, if the problem is with one
}

func (p *problem) Error() string { return p.Text }

func refuse(status int, text, remedy string) error {
	return &problem{status: status, Text: text, Remedy: remedy}
}

func badInput(format string, args ...any) error {
	return refuse(http.StatusBadRequest, fmt.Sprintf(format, args...), "")
}

// problemOf returns nil for nil.
func problemOf(err error) *problem {
	if p, ok := errors.AsType[*problem](err); ok || err == nil {
		return p
	}
	if fixable, ok := errors.AsType[*shareq.RemedyError](err); ok {
		return &problem{status: http.StatusBadGateway, Text: sentence(fixable.Problem), Remedy: sentence(fixable.Remedy)}
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return &problem{status: http.StatusGatewayTimeout, Text: "Kafka did not answer in time.", Remedy: "Check that the brokers are up and can be reached, and try again."}
	}
	if _, unreachable := errors.AsType[*net.OpError](err); unreachable {
		return &problem{status: http.StatusBadGateway, Text: "Kafka cannot be reached: " + err.Error() + ".", Remedy: "Check that the brokers are up."}
	}
	return &problem{status: http.StatusBadGateway, Text: sentence(err.Error()), Remedy: "Try again. If it lasts, see what the queue's Doctor page finds."}
}
