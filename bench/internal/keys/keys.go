// Package keys is what the benchmark's producer and worker seal with.
package keys

import (
	"context"

	"github.com/shareq-go/shareq/seal"
)

// Fixed has one key, which is no secret.
type Fixed struct{}

// Key implements [seal.Keys].
func (Fixed) Key(context.Context, string, string) (seal.Key, error) {
	return seal.Key{ID: "benchkey", Secret: make([]byte, 32)}, nil
}
