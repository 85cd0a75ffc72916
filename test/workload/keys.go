package workload

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"strconv"
	"time"

	"github.com/shareq-go/shareq/internal/sealing"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/seal"
)

// Keys has any key of any tenant, so that processes need share nothing. They rotate every second.
type Keys struct {
	IsDown func() bool // nil if they never are
}

// Key implements [seal.Keys].
func (k Keys) Key(_ context.Context, tenant, id string) (seal.Key, error) {
	if k.IsDown != nil && k.IsDown() {
		return seal.Key{}, errors.New("the keys are down as planned")
	}
	id = cmp.Or(id, strconv.FormatInt(time.Now().Unix(), 10))
	secret := sha256.Sum256([]byte(id + " " + tenant))
	return seal.Key{ID: id, Secret: secret[:]}, nil
}

// Opener reads what was sealed with [Keys]. Its methods return nil for a value that does not open.
type Opener struct{ keys *sealing.Keyring }

// NewOpener returns one that has cached no key.
func NewOpener() Opener { return Opener{keys: sealing.NewKeyring(Keys{})} }

// Value returns a job's arguments.
func (o Opener) Value(job *wire.Job) []byte {
	value, _ := (&sealing.Job{Keys: o.keys, Seal: job.Seal()}).OpenValue(context.Background(), job.Value)
	return value
}

// Result returns that of a sealed job.
func (o Opener) Result(kind, tenant string, sealed []byte) []byte {
	job := sealing.Job{Keys: o.keys, Seal: &sealing.Subject{Kind: kind, Tenant: tenant}}
	result, _ := job.OpenJSON(context.Background(), sealing.Result, sealed)
	return result
}

// Plaintexts are in the arguments of every job, and in the errors of those that fail.
var Plaintexts = []string{`"behaviour":`, errPlanned.Error()}
