package web

import (
	"context"
	"errors"
	"log/slog"
	"net/http"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/wire"
)

// newSignal is the form as it was typed. It has a page of its own, since a job's is redrawn as it changes.
type newSignal struct {
	ID, Name, Value string
	formTrouble
}

func loadNewSignal(_ context.Context, r *request) (newSignal, error) {
	id, err := r.jobID()
	return newSignal{ID: id, Name: r.param("name")}, err
}

func signal(r *request) {
	form := &newSignal{ID: r.param("id"), Name: r.param("name"), Value: r.http.Form.Get("value")}
	submit(r, "new-signal", "Send a signal", form, &form.formTrouble, form.send)
}

func (f *newSignal) send(ctx context.Context, r *request) (next string, err error) {
	if f.Name == "" || len(f.Name) > wire.MaxSignalName {
		return "", badField("name", "The name must have 1 to %d bytes. It is the one that was given to step.NewSignal.", wire.MaxSignalName)
	}
	value, err := parseJSON("value", f.Value)
	if err != nil {
		return "", err
	}
	record := wire.Job{Key: []byte(f.ID), Kind: wire.SignalPrefix + f.Name, Value: value}
	if _, err := record.Signal(); err != nil {
		return "", badInput("%s", sentence(err.Error()))
	}
	err = r.Queue.inspector.Signal(ctx, f.ID, f.Name, value)
	r.logChange("signal", f.Name, err, slog.String("job", f.ID))
	if errors.Is(err, shareq.ErrEnqueueUnconfirmed) {
		return "", refuse(http.StatusGatewayTimeout, "Kafka did not answer, so the signal may or may not be sent.", "Look at the job before you try again.")
	}
	return r.Queue.Link("job", "id", f.ID, "done", "signalled"), err
}
