package display

import (
	"errors"

	"github.com/shareq-go/shareq/internal/sealing"
	"github.com/shareq-go/shareq/seal"
)

// Unopened says why a sealed value is not shown. It returns "" for nil.
func Unopened(err error) string {
	switch {
	case err == nil:
		return ""
	case errors.Is(err, seal.ErrErased):
		return "its tenant's keys are erased"
	case errors.Is(err, sealing.ErrNoKeys):
		return sealing.ErrNoKeys.Error()
	}
	return err.Error()
}
