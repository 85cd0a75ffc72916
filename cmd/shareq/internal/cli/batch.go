package cli

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/shareq-go/shareq/inspect"
)

type batchJSON struct {
	ID        string    `json:"id"`
	State     string    `json:"state"`
	Size      *int      `json:"size"` // null until the callback is at its gate
	Succeeded int       `json:"succeeded"`
	Dead      int       `json:"dead"`
	Cancelled int       `json:"cancelled"`
	Skipped   int       `json:"skipped"`
	UpdatedAt time.Time `json:"updated_at"`
}

func newBatchJSON(s inspect.BatchStatus) batchJSON {
	b := batchJSON{s.ID, string(s.State), nil, s.Succeeded, s.Dead, s.Cancelled, s.Skipped, s.UpdatedAt.UTC()}
	if s.Size >= 0 {
		b.Size = &s.Size
	}
	return b
}

func (a *app) batchCommand() *cobra.Command {
	return parent("batch", "List, show or cancel batches", a.batchList(), a.batchShow(), a.batchCancel())
}

func (a *app) batchList() *cobra.Command {
	list := listing[inspect.BatchStatus, batchJSON]{
		plural: "batches",
		header: []string{"UPDATED", "ID", "STATE", "ENDED", "SUCCEEDED", "DEAD", "CANCELLED", "SKIPPED"},
		row: func(s inspect.BatchStatus) []string {
			return []string{
				formatTime(s.UpdatedAt), s.ID, string(s.State), formatEnded(s),
				strconv.Itoa(s.Succeeded), strconv.Itoa(s.Dead), strconv.Itoa(s.Cancelled), strconv.Itoa(s.Skipped),
			}
		},
		asJSON: newBatchJSON,
	}
	cmd := onQueue(&cobra.Command{
		Use:     "list [QUEUE]",
		Short:   "List the batches that are unfinished or were done this week, the last updated first",
		Example: `  shareq batch list imports`,
	}, func(ctx context.Context, in *inspect.Inspector) error {
		return list.printPage(&a.console, func(page inspect.Page) ([]inspect.BatchStatus, string, error) { return in.Batches(ctx, page) })
	})
	cmd.Flags().Var(parsedFlag(&list.limit, parsePageSize), "limit", "print at most this `number` (default 100)")
	list.addCursorFlag(cmd)
	return cmd
}

func (a *app) batchShow() *cobra.Command {
	return onID("batch", &cobra.Command{
		Use:   "show [QUEUE] ID",
		Short: "Say how many of a batch's members have ended, and how",
		Long: `Say how many of a batch's members have ended, and how.

The size is known once a worker has fetched the callback, which is enqueued last.`,
		Example: `  shareq batch show imports import-42`,
	}, func(ctx context.Context, in *inspect.Inspector, id string) error {
		s, err := in.Batch(ctx, id)
		if err != nil {
			return err
		}
		if a.json {
			return printJSON(&a.console, newBatchJSON(s))
		}
		t := a.table()
		t.row("ID", s.ID)
		t.row("State", string(s.State))
		t.row("Updated", formatMoment(s.UpdatedAt))
		t.row("Ended", formatEnded(s))
		t.row("Succeeded", strconv.Itoa(s.Succeeded))
		t.row("Dead", strconv.Itoa(s.Dead))
		t.row("Cancelled", strconv.Itoa(s.Cancelled))
		t.row("Skipped", strconv.Itoa(s.Skipped))
		return t.flush()
	})
}

func (a *app) batchCancel() *cobra.Command {
	return onID("batch", &cobra.Command{
		Use:   "cancel [QUEUE] ID",
		Short: "End a batch's unfinished members; its callback still runs",
		Long: `End a batch's unfinished members; its callback still runs.

It covers the members that have been enqueued so far.`,
		Example: `  shareq batch cancel imports import-42`,
	}, func(ctx context.Context, in *inspect.Inspector, id string) error {
		match := inspect.Match{Batch: id}
		if err := in.Cancel(ctx, match); err != nil {
			return err
		}
		return a.reportCancellation(ctx, in, match)
	})
}

func formatEnded(s inspect.BatchStatus) string {
	if s.Size < 0 {
		return strconv.Itoa(s.Ended())
	}
	return fmt.Sprintf("%d of %d", s.Ended(), s.Size)
}
