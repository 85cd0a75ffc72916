// Package usercode calls the user's functions that run outside a slot: key functions, the dead-letter hook, and the source of sealing keys.
// Each may block, panic or end its goroutine, and then holds up only its own job.
package usercode

import (
	"cmp"
	"errors"
	"fmt"
)

var errGoexit = errors.New("the handler called runtime.Goexit")

// NotReturned describes a handler's end by what recover gave.
func NotReturned(panicked any) error {
	if panicked == nil {
		return errGoexit
	}
	return fmt.Errorf("panic: %v", panicked)
}

// ErrorText is "" only for nil, because a text is all that a stored job has to show that it failed.
// It calls the user's Error method, which may panic.
func ErrorText(err error) string {
	if err == nil {
		return ""
	}
	return cmp.Or(err.Error(), "an error without a text")
}
