package shareq

import (
	"context"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/shareq-go/shareq/internal/registry"
	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/wire"
)

// Task is a kind of job and the type of its arguments: one declaration, made
// with [NewTask], for producers and workers alike.
type Task[T any] struct {
	kind  string
	codec codec[T]
	rules rules

	debounceKey func(T) string // nil without WithDebounce
}

// rules is how a worker is to treat the jobs of a kind.
type rules struct {
	retry      RetryPolicy
	keepStatus time.Duration // 0 if they have none
	gates      []rule.Keyed
	hasSteps   bool
}

// A TaskOption configures [NewTask].
type TaskOption func(*taskOptions)

type taskOptions struct {
	format   *format
	declared []declaredRule
	costs    []declaredCost
	rules
}

// WithRetry gives a task a retry policy of its own.
func WithRetry(policy RetryPolicy) TaskOption {
	return func(o *taskOptions) { o.retry = policy }
}

// WithStatus has workers record what becomes of each of the task's jobs: its state, attempts,
// progress and result, which package inspect reads. A status can be read for keep after the
// job's end, and costs at least one more write. It panics if keep is less than a second.
func WithStatus(keep time.Duration) TaskOption {
	if keep < time.Second {
		panic(fmt.Sprintf("shareq: WithStatus(%v) would keep a status for less than a second", keep))
	}
	return func(o *taskOptions) { o.keepStatus = keep }
}

// NewTask declares a task. Its arguments travel as JSON, unless T is []byte,
// which travels as it is, or [WithCodec] says otherwise. It panics if the kind is
// longer than 255 bytes, or the codec, a key function or a cost function cannot take a T.
func NewTask[T any](kind string, opts ...TaskOption) Task[T] {
	o := applyTaskOptions(opts)
	t := Task[T]{kind: cleanKind(kind), codec: newCodec[T](o.format), rules: o.rules}
	t.rules.gates, t.debounceKey = keyRules(t, o.declared)
	addCosts(t, o.costs)
	return t
}

func cleanKind(kind string) string {
	kind = strings.TrimSpace(kind) // as a worker reads the header
	if len(kind) > wire.MaxNameBytes {
		panic(fmt.Sprintf("shareq: kind %.40q… is longer than %d bytes", kind, wire.MaxNameBytes))
	}
	return kind
}

func applyTaskOptions(opts []TaskOption) taskOptions {
	var o taskOptions
	for _, opt := range opts {
		opt(&o)
	}
	return o
}

// Kind returns the task's kind.
func (t Task[T]) Kind() string { return t.kind }

// Handle registers the task's handler, inside middleware that is for this task
// only. It panics if the kind already has one.
func (t Task[T]) Handle(mux *Mux, handle func(context.Context, Job[T]) error, middleware ...Middleware) {
	typed := func(ctx context.Context, msg *Message) error {
		args, err := t.Decode(msg)
		if err != nil {
			return err
		}
		return handle(ctx, Job[T]{Message: *msg, Args: args})
	}
	mux.register(t.kind, wrap(t.rules.withSteps(HandlerFunc(typed)), middleware), t.rules)
	if len(middleware) == 0 {
		registry.Of(mux).Kinds[t.kind].Unwrapped = true
	}
}

// Decode returns the arguments in msg, for middleware and for readers of dead
// letters. It refuses a message of another task's kind. The error about a bad value
// is [Permanent], matches [ErrUndecodable] and wraps the decoder's own. A
// codec's [RetryAfter] or [Snooze] says that the value may be good, and keeps its meaning.
func (t Task[T]) Decode(msg *Message) (args T, err error) {
	if msg.Kind != t.kind && msg.Kind != NoKind {
		return args, fmt.Errorf("shareq: task %q cannot decode a job of kind %q", t.kind, msg.Kind)
	}
	if msg.Run.job == nil && msg.Sealed() { // a worker has opened any other
		return args, errSealed
	}
	if args, err = t.codec.decode(msg.Value); err == nil {
		return args, nil
	}
	if _, wait := OutcomeOf(err); wait > 0 {
		return args, fmt.Errorf("shareq: decode the job's arguments: %w", err)
	}
	return args, Permanent(&decodeError{err, len(msg.Value), reflect.TypeFor[T]()})
}
