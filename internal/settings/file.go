package settings

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"sync"
)

// reloading loads a credential now, and returns a function that loads it again for each
// use, so that a rotated one is picked up. While that fails, as between the writes of
// a certificate and its key, the function returns the last good value.
func reloading[T any](load func() (T, error), files ...string) (func() T, error) {
	last, err := load()
	var mu sync.Mutex
	return func() T {
		mu.Lock()
		defer mu.Unlock()
		for _, file := range files {
			// A pipe, as a shell's <(…) gives, can be read only once.
			if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() {
				return last
			}
		}
		if current, err := load(); err == nil {
			last = current
		}
		return last
	}, err
}

// readFile returns a file's text, less the mark and the line end that editors add.
// Its error leaves out the name, which may be the secret itself, given in the wrong setting.
func readFile(name string) (string, error) {
	content, err := os.ReadFile(name)
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return "", fmt.Errorf("cannot read the file: %w", failure.Err)
	}
	text := strings.TrimRight(strings.TrimPrefix(string(content), "\ufeff"), "\r\n")
	if err == nil && strings.TrimSpace(text) == "" {
		err = errors.New("the file is empty")
	}
	return text, err
}

// secret returns a function that gives the value, or what the file holds at the time.
func (r *resolver) secret(name, value, file string) func() string {
	switch {
	case value != "" && file != "":
		r.fail(name, fmt.Errorf("is set, and so is %s; keep one", r.label(name+"_FILE")))
	case value == "" && file == "":
		r.fail(name, fmt.Errorf("is needed for SASL, or else %s", r.label(name+"_FILE")))
	case file != "":
		current, err := reloading(func() (string, error) { return readFile(file) }, file)
		if err != nil {
			r.fail(name+"_FILE", err)
		}
		return current
	}
	return func() string { return strings.TrimRight(value, "\r\n") }
}
