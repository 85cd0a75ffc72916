package shareqtest

import (
	"context"
	"errors"
	"io/fs"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/sealing"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/seal"
)

// Keys returns the test's folder of keys, which has one for the jobs without a tenant and for each tenant that is named, now or
// earlier. Give it to [shareq.WithSeal] and to a worker's Seal. [Enqueued] opens jobs with it. A worker notices an erasure within a minute.
func (b *Broker) Keys(tenants ...string) seal.Dir {
	b.t.Helper()
	if b.keys == "" {
		b.keys = seal.Dir(b.t.TempDir())
	}
	for _, tenant := range append([]string{""}, tenants...) {
		if _, err := b.keys.Create(tenant); !errors.Is(err, fs.ErrExist) {
			b.must(err)
		}
	}
	return b.keys
}

// open replaces the value of a sealed message.
func open(ctx context.Context, keys seal.Keys, msg *shareq.Message) error {
	if !msg.Sealed() {
		return nil
	}
	job := sealing.Job{Keys: sealing.NewKeyring(keys), Seal: &sealing.Subject{Kind: msg.Kind, Tenant: msg.Tenant()}}
	value, err := job.OpenValue(ctx, msg.Value)
	if err == nil {
		msg.Value, msg.Headers = value, wire.Opened(msg.Headers)
	}
	return err
}

// openLetter leaves sealed what the keys cannot open.
func (b *Broker) openLetter(keys seal.Keys, letter *shareq.DeadLetter) {
	b.t.Helper()
	if !letter.Sealed() {
		return
	}
	record, err := kafkalog.At(b.t.Context(), b.client, wire.Position(letter.Position))
	b.must(err)
	stored, err := wire.ParseLetter(record)
	b.must(err)
	letter.Error, _ = (&sealing.Job{Keys: sealing.NewKeyring(keys), Seal: stored.Seal()}).OpenText(b.t.Context(), stored.Error)
	_ = open(b.t.Context(), keys, &letter.Message)
}
