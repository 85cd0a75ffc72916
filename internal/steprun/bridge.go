package steprun

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/sealing"
)

// Spec is embedded in shareq.Spec, which this package cannot name. It adds no field and no exported name.
type Spec struct{}

func (Spec) isSpec() {}

// AnySpec is a shareq.Spec.
type AnySpec interface{ isSpec() }

// Build stands in for the queue of a job that is not enqueued to one. Each field may be zero.
type Build struct {
	DefaultID string // for a job without an ID option
	Hook      func(context.Context, *kgo.Record)
	Keys      *sealing.Keyring
	Tenant    string // that the job will inherit
}

// These are set by package shareq, for packages step and inspect.
var (
	// BuildRecord returns a spec's record.
	BuildRecord func(ctx context.Context, spec AnySpec, how Build) (_ *kgo.Record, id string, err error)
	// KeepSealed returns a spec whose value is taken as sealed already.
	KeepSealed func(AnySpec) AnySpec
	// Encode returns a value as JSON of at most so many bytes.
	Encode func(limit int, value any) ([]byte, error)
	// Refuse returns a spec that cannot be sent.
	Refuse func(error) AnySpec
)
