package shareq

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/sealing"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/seal"
)

// WithSeal encrypts the arguments of each job and the value of each signal with its [Tenant]'s current key, after the
// hooks have seen them. Workers then do so with all else that the job carries. Give them the keys first.
//
// If a key cannot be had, nothing is enqueued. For a tenant whose keys are erased, the error matches [seal.ErrErased].
func WithSeal(keys seal.Keys) QueueOption {
	keyring := sealing.NewKeyring(keys) // which the queues that are given this option share
	return func(o *queueOptions) {
		if o.keys = keyring; keys == nil {
			o.err = errors.New("shareq: the keys of WithSeal are nil, so jobs would not be sealed")
		}
	}
}

// Sealed reports whether Value is encrypted. It never is in a handler. It is in what [ReadDeadLetters] yields
// of a sealed job, and in what package inspect cannot open.
func (m *Message) Sealed() bool { return wire.IsSealed(m.Headers) }

var errSealed = errors.New("shareq: the job is sealed; read it through an inspect.Inspector that has its keys")

// seal replaces a record's value, unless that is sealed already. Without a tenant of its own, the job gets the inherited one.
func (q *Queue) seal(ctx context.Context, record *kgo.Record, inheritedTenant string) (err error) {
	job, _ := wire.ParseJob(record) // as a worker will read it; the limits are checked next
	if job.Sealed {
		return nil
	}
	subject := sealing.Subject{Kind: job.Kind, Tenant: job.Tenant()}
	if subject.Tenant == "" && inheritedTenant != "" {
		subject.Tenant = inheritedTenant
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: wire.HeaderTenant, Value: []byte(inheritedTenant)})
	}
	record.Headers = append(record.Headers, wire.SealedHeader())
	record.Value, err = q.keys.SealValue(ctx, subject, record.Value)
	return err
}

func tenantOf(record *kgo.Record) string { return (&wire.Job{Headers: record.Headers}).Tenant() }
