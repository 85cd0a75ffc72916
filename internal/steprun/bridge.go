package steprun

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Spec is embedded in shareq.Spec, which this package cannot name. It adds no field and no exported name.
type Spec struct{}

func (Spec) isSpec() {}

// AnySpec is a shareq.Spec.
type AnySpec interface{ isSpec() }

// These are set by package shareq, for packages step and inspect.
var (
	// BuildRecord returns a spec's record. Without an ID option the job has defaultID. hook may be nil.
	BuildRecord func(ctx context.Context, spec AnySpec, defaultID string, hook func(context.Context, *kgo.Record)) (_ *kgo.Record, id string, err error)
	// Encode returns a value as JSON of at most so many bytes.
	Encode func(limit int, value any) ([]byte, error)
	// Refuse returns a spec that cannot be sent.
	Refuse func(error) AnySpec
)
