// Package seal is the keys with which shareq encrypts all that a job carries: its arguments, checkpoints, results,
// steps, signals and error texts. Ids, kinds, tenants, headers and keys of records and rules stay readable.
//
//	keys := seal.Dir("/run/secrets/shareq")
//	queue, err := shareq.NewQueue(kafka, "mail", shareq.WithSeal(keys))
//	cfg.Seal = keys // of a worker, an inspector or the web interface
//
// Each tenant has keys of its own, so destroying them erases its data from every topic and backup at once.
//
// The package needs only the standard library. To use a key service, implement [Keys].
package seal

import (
	"context"
	"errors"
	"log/slog"
)

// ErrErased means that a tenant's keys were destroyed on purpose. It is the only error that ends the tenant's
// jobs, as cancelled, so never return it for a key that is merely not found.
var ErrErased = errors.New("seal: the tenant's keys are erased")

// Keys is a source of keys. It must be safe for concurrent use.
type Keys interface {
	// Key returns a tenant's key with an id, or for "" the one to seal new jobs with. The tenant "" is the jobs that have none.
	//
	// Each queue, worker and inspector keeps a key or [ErrErased] for a minute, and any other error for a second.
	// It gives a call five seconds. While a key cannot be had, its jobs wait and spend no attempt.
	Key(ctx context.Context, tenant, id string) (Key, error)
}

// Key is one of a tenant's keys. Printing or logging it shows only the id.
type Key struct {
	ID     string // 1 to 255 bytes, which every value that it seals carries
	Secret []byte // 32 random bytes
}

// String returns the id.
func (k Key) String() string { return k.ID }

// LogValue returns the id.
func (k Key) LogValue() slog.Value { return slog.StringValue(k.ID) }

const secretBytes = 32
