package shareq

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/shareq-go/shareq/internal/registry"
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
	registryHolder //nolint:unused // package registry reaches it through a method

	handlers   map[string]Handler
	fallback   Handler
	middleware []Middleware
	chain      Handler
}

type registryHolder = registry.Holder //nolint:unused // it keeps the field's name unexported

// NewMux returns an empty mux.
func NewMux() *Mux { return new(Mux) }

// Use wraps every job, whenever its task is registered, in middleware. The first
// is outermost, and all are outside a task's own.
func (m *Mux) Use(middleware ...Middleware) {
	m.middleware = append(m.middleware, middleware...)
	registry.Of(m).HasMiddleware = true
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
	m.register(task.kind, task.rules.withSteps(h), task.rules)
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
	m.fallback, registry.Of(m).HasFallback = h, true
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
	registered := registry.Of(m)
	if m.handlers == nil {
		m.handlers, registered.Kinds = map[string]Handler{}, map[string]*registry.Kind{}
	}
	m.handlers[kind] = h
	registered.Kinds[kind] = &registry.Kind{
		MaxAttempts: rules.retry.MaxAttempts,
		Backoff:     rules.retry.Backoff,
		KeepStatus:  rules.keepStatus,
		HasSteps:    rules.hasSteps,
		Rules:       slices.SortedFunc(slices.Values(rules.gates), func(a, b rule.Keyed) int { return a.Compare(b.ID) }),
	}
}
