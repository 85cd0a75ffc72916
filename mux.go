package shareq

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/runctx"
)

// NoKind is the kind of a record with no shareq-kind header. The task of this
// kind gets only those records, and so works an existing topic as it is.
const NoKind = ""

// ErrUnknownKind is the failure of a job that no handler or fallback takes. The job is
// retried, because the worker that knows the kind may be in the next deploy.
var ErrUnknownKind = errors.New("shareq: no handler for this kind")

// Mux sends each job to the handler of its kind. Register everything before a
// worker is given the mux. The zero value is ready to use.
type Mux struct {
	gateRules //nolint:unused // package rule reaches it through a method
	routes    //nolint:unused // and package runctx this

	handlers   map[string]Handler
	policies   map[string]RetryPolicy
	fallback   Handler
	periodic   []Periodic
	middleware []Middleware
	chain      Handler
}

type gateRules = rule.Holder //nolint:unused // it names the field

type routes = runctx.Routes //nolint:unused // it names the field

// NewMux returns an empty mux.
func NewMux() *Mux { return new(Mux) }

// Use wraps every job, whenever its task is registered, in middleware. The first
// is outermost, and all are outside a task's own.
func (m *Mux) Use(middleware ...Middleware) {
	m.middleware = append(m.middleware, middleware...)
	runctx.RoutesOf(m).HasMiddleware = true
	m.chain = wrap(HandlerFunc(m.dispatch), m.middleware)
}

// Register gives the jobs of a kind to a handler that takes them undecoded, such as one
// whose kind is known only at run time. It takes every option but [WithCodec], and key functions
// of the job's bytes. It panics if the kind has a handler already, or is longer than 255 bytes.
func (m *Mux) Register(kind string, h Handler, opts ...TaskOption) {
	if applyTaskOptions(opts).format != nil {
		panic(fmt.Sprintf("shareq: the handler of kind %q decodes nothing, so it takes no codec", kind))
	}
	task := NewTask[[]byte](kind, opts...)
	m.register(task.kind, h, task.rules)
}

// Fallback gives a handler the jobs of every kind that has none, [NoKind] included. It
// runs inside the mux's middleware, with the worker's retry policy. It panics if
// there is a fallback already.
func (m *Mux) Fallback(h Handler) {
	switch {
	case h == nil:
		panic("shareq: the fallback is nil")
	case m.fallback != nil:
		panic("shareq: the mux already has a fallback")
	}
	m.fallback, runctx.RoutesOf(m).HasFallback = h, true
}

// Handle runs the middleware and the handler of the message's kind.
func (m *Mux) Handle(ctx context.Context, msg *Message) error {
	if run, ok := ctx.Value(runctx.Key{}).(runctx.Job); ok && msg.Run.job == nil {
		msg.Run.job = run
	}
	if m.chain == nil {
		return m.dispatch(ctx, msg)
	}
	return m.chain.Handle(ctx, msg)
}

// RetryPolicies returns each registered kind with its task's own retry policy.
func (m *Mux) RetryPolicies() map[string]RetryPolicy { return maps.Clone(m.policies) }

func (m *Mux) dispatch(ctx context.Context, msg *Message) error {
	if h, ok := m.handlers[msg.Kind]; ok {
		return h.Handle(ctx, msg)
	}
	if m.fallback != nil {
		return m.fallback.Handle(ctx, msg)
	}
	return fmt.Errorf("%w: %q", ErrUnknownKind, msg.Kind)
}

func (m *Mux) register(kind string, h Handler, rules rules) {
	if h == nil {
		panic(fmt.Sprintf("shareq: the handler of kind %q is nil", kind))
	}
	if _, taken := m.handlers[kind]; taken {
		panic(fmt.Sprintf("shareq: kind %q already has a handler", kind))
	}
	routes := runctx.RoutesOf(m)
	if m.handlers == nil {
		m.handlers, m.policies, routes.Kinds = map[string]Handler{}, map[string]RetryPolicy{}, map[string]*runctx.Route{}
	}
	m.handlers[kind], m.policies[kind], routes.Kinds[kind] = h, rules.retry, &runctx.Route{KeepStatus: rules.keepStatus}
	rule.Add(m, kind, rules.gates)
}
