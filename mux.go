package shareq

import (
	"context"
	"errors"
	"fmt"
	"maps"
)

// NoKind is the kind of a record with no shareq-kind header. The task of this
// kind gets only those records, and so works an existing topic as it is.
const NoKind = ""

// ErrUnknownKind is the failure of a job whose kind has no handler. The job is
// retried, because the worker that knows the kind may be in the next deploy.
var ErrUnknownKind = errors.New("shareq: no handler for this kind")

// Mux sends each job to the handler of its kind. Register everything before a
// worker is given the mux. The zero value is ready to use.
type Mux struct {
	handlers   map[string]Handler
	policies   map[string]RetryPolicy
	periodic   []Periodic
	middleware []Middleware
	chain      Handler
}

// NewMux returns an empty mux.
func NewMux() *Mux { return new(Mux) }

// Use wraps every job, whenever its task is registered, in middleware. The first
// is outermost, and all are outside a task's own.
func (m *Mux) Use(middleware ...Middleware) {
	m.middleware = append(m.middleware, middleware...)
	m.chain = wrap(HandlerFunc(m.dispatch), m.middleware)
}

// Handle runs the middleware and the handler of the message's kind.
func (m *Mux) Handle(ctx context.Context, msg *Message) error {
	if m.chain == nil {
		return m.dispatch(ctx, msg)
	}
	return m.chain.Handle(ctx, msg)
}

// RetryPolicies returns each registered kind with its task's own retry policy.
func (m *Mux) RetryPolicies() map[string]RetryPolicy { return maps.Clone(m.policies) }

func (m *Mux) dispatch(ctx context.Context, msg *Message) error {
	h, ok := m.handlers[msg.Kind]
	if !ok {
		return fmt.Errorf("%w: %q", ErrUnknownKind, msg.Kind)
	}
	return h.Handle(ctx, msg)
}

func (m *Mux) register(kind string, h Handler, policy RetryPolicy) {
	if _, taken := m.handlers[kind]; taken {
		panic(fmt.Sprintf("shareq: kind %q already has a handler", kind))
	}
	if m.handlers == nil {
		m.handlers, m.policies = map[string]Handler{}, map[string]RetryPolicy{}
	}
	m.handlers[kind], m.policies[kind] = h, policy
}
