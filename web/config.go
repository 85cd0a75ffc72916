package web

import (
	"bytes"
	"log/slog"
	"net/http"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/sealing"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/seal"
)

// Config configures a [Handler]. Brokers and Authorize are required.
type Config struct {
	Brokers      []string
	KafkaOptions []kgo.Opt // for TLS and SASL, as in [inspect.Config]

	// Queues are those to show, each without Brokers and KafkaOptions, and by default with the Seal below. If it is nil, the
	// handler shows those that [inspect.FindQueues] finds. It shows at most 200.
	Queues []inspect.Config

	// Authorize is asked about every request. An error refuses it, and is not shown.
	Authorize func(*http.Request) (User, error)

	// Seal has the keys with which the pages open sealed jobs, for every user whom Authorize admits, and seal those that
	// their forms make. Without it they show that a value is sealed, and can still replay, cancel and purge.
	Seal seal.Keys

	// Redact, if set, may change a payload before a user sees it. Stored jobs stay as they are.
	Redact func(User, *Payload)

	// TrustedOrigins, such as "http://jobs.example.com", may send changes although they are not the request's
	// Host. That is needed behind a proxy which rewrites Host, unless browsers reach it by HTTPS.
	TrustedOrigins []string

	// Logger gets each change, with who made it. It defaults to slog.Default().
	Logger *slog.Logger
}

// User is who has made a request.
type User struct {
	Name      string // for the log and the jobs' statuses; one who can change must have one
	CanChange bool   // if not, the user can only look
}

// Payload is a copy of the parts of a job that the program has filled in. A page sets those
// that it shows. Key is also used for a gate's key, with the Kind of a job at that gate.
type Payload struct {
	Queue, Kind string
	Step        string // if it is set, Result is that step's, or the value of the signal that it took

	Key, Args, Result []byte
	Headers           []kgo.RecordHeader
}

// redact is the one way by which a payload reaches a page.
func (r *request) redact(q *queue, p Payload) Payload {
	if hook := r.handler.cfg.Redact; hook != nil {
		p.Queue = q.Name
		p.Key, p.Args, p.Headers = wire.Clone(p.Key, p.Args, p.Headers)
		p.Result = bytes.Clone(p.Result)
		hook(r.User, &p)
	}
	return p
}

// redactGateKey takes the kind of a job at the gate. Without one, a hook could not tell whether to hide the key.
func (r *request) redactGateKey(q *queue, kind, key string) string {
	if kind == "" && r.handler.cfg.Redact != nil {
		return ""
	}
	return string(r.redact(q, Payload{Kind: kind, Key: []byte(key)}).Key)
}

// redactArgs keeps sealed bytes from the hook and from the page.
func (r *request) redactArgs(kind string, args []byte, isSealed bool) []byte {
	if isSealed {
		return []byte(sealing.Hidden)
	}
	return r.redact(r.Queue, Payload{Kind: kind, Args: args}).Args
}
