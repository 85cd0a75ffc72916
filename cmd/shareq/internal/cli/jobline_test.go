package cli

import (
	"bytes"
	"encoding/json"
	"testing"
)

func FuzzJobLine(f *testing.F) {
	f.Add([]byte(`{"kind":"mail"," Args ":{"to":"ada"},"id":7,"headers":{"tenant":"acme"},"delay":"1d","deadline":"2030-01-02T15:04:05Z"}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		job, err := jobSpec{}.withFields(text)
		if err != nil {
			return
		}
		if job.kind == "" || (job.args != nil && (!json.Valid(job.args) || !bytes.Contains(text, job.args))) {
			t.Errorf("%q reads as %+v", text, job)
		}
		if task, _, err := job.task(); err == nil && task.Kind() != job.kind {
			t.Errorf("%q has the kind %q, and its task %q", text, job.kind, task.Kind())
		}
	})
}
