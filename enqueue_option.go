package shareq

import (
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/wire"
)

// An EnqueueOption configures one job.
type EnqueueOption func(*enqueueOptions) error

type enqueueOptions struct {
	id           string
	key          []byte
	headers      []kgo.RecordHeader
	at, deadline time.Time
	after        time.Duration // that at was made from, if it was
}

// ID replaces the job's random id with one of 1 to 255 bytes. Two jobs with one
// id both run; middleware can skip an id that is done.
func ID(id string) EnqueueOption {
	return func(o *enqueueOptions) error {
		if o.id = strings.TrimSpace(id); o.id == "" || len(o.id) > wire.MaxNameBytes {
			return fmt.Errorf("an id must have 1 to %d bytes, not %d", wire.MaxNameBytes, len(o.id))
		}
		return nil
	}
}

// Key sets the record's key, which is the id otherwise. It picks the partition.
// Jobs with one key run side by side, unless their workers have the queue as ordered.
func Key(key string) EnqueueOption {
	return func(o *enqueueOptions) error {
		o.key = []byte(key)
		return nil
	}
}

// Header adds a header, which stays with the job through retries and into a
// dead letter. Names that begin with "shareq-" are reserved.
func Header(key, value string) EnqueueOption {
	return func(o *enqueueOptions) error {
		if strings.HasPrefix(strings.ToLower(strings.TrimSpace(key)), wire.HeaderPrefix) {
			return fmt.Errorf("header %q: names that begin with %q are reserved", key, wire.HeaderPrefix)
		}
		o.headers = append(o.headers, kgo.RecordHeader{Key: key, Value: []byte(value)})
		return nil
	}
}

// Tenant names whom the job is for, in 1 to 255 bytes. A fair queue shares its slots among
// tenants, and in any queue jobs can be listed, paused and cancelled by tenant.
func Tenant(name string) EnqueueOption {
	return func(o *enqueueOptions) error {
		trimmed := strings.TrimSpace(name)
		if trimmed == "" || len(trimmed) > wire.MaxNameBytes || !utf8.ValidString(trimmed) {
			return fmt.Errorf("a tenant must have 1 to %d bytes of UTF-8, and %.40q does not", wire.MaxNameBytes, trimmed)
		}
		o.headers = append(o.headers, kgo.RecordHeader{Key: wire.HeaderTenant, Value: []byte(trimmed)})
		return nil
	}
}

// Priority has the job go before those with a lower one, in a fair queue and at the gates of limits. It
// is from -100 to 100, and 0 by default. It interrupts no job, and passes none in an ordered queue's line.
func Priority(priority int) EnqueueOption {
	return func(o *enqueueOptions) error {
		h := wire.PriorityHeader(priority)
		if _, err := wire.ParsePriority(h.Value); err != nil {
			return fmt.Errorf("the priority %w", err)
		}
		o.headers = append(o.headers, h)
		return nil
	}
}

// After delays the job by d from the moment that it is enqueued or, for a later link of a
// chain, from the success of the link before.
func After(d time.Duration) EnqueueOption {
	return func(o *enqueueOptions) error {
		err := At(time.Now().Add(d))(o)
		o.after = max(d, 0)
		return err
	}
}

// At starts the job no earlier than t, by the worker's clock.
func At(t time.Time) EnqueueOption {
	return func(o *enqueueOptions) error {
		o.at, o.after = t, 0
		return wire.CheckTime(t)
	}
}

// Deadline makes the job a dead letter, with the reason [ReasonExpired], instead
// of starting it after t. It does not interrupt a run that has begun.
func Deadline(t time.Time) EnqueueOption {
	return func(o *enqueueOptions) error {
		o.deadline = t
		return wire.CheckTime(t)
	}
}

func applyEnqueueOptions(opts []EnqueueOption) (*enqueueOptions, error) {
	o := new(enqueueOptions)
	for _, opt := range opts {
		if err := opt(o); err != nil {
			return nil, fmt.Errorf("shareq: %w", err)
		}
	}
	if !o.at.IsZero() {
		o.headers = append(o.headers, kgo.RecordHeader{Key: wire.HeaderAt, Value: wire.FormatTime(o.at)})
	}
	if !o.deadline.IsZero() {
		if o.at.After(o.deadline) {
			return nil, fmt.Errorf("shareq: the job is due at %s, after its deadline of %s", wire.FormatTime(o.at), wire.FormatTime(o.deadline))
		}
		o.headers = append(o.headers, kgo.RecordHeader{Key: wire.HeaderDeadline, Value: wire.FormatTime(o.deadline)})
	}
	return o, nil
}
