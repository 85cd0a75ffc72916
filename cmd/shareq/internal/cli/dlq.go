package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/display"
	"github.com/shareq-go/shareq/internal/jobview"
	"github.com/shareq-go/shareq/internal/letters"
	"github.com/shareq-go/shareq/internal/status"
)

func (a *app) dlqCommand() *cobra.Command {
	return parent("dlq", "List, show, replay and purge dead letters", a.dlqList(), a.dlqShow(), a.dlqReplay(), a.dlqPurge())
}

type letterJSON struct {
	jobJSON
	Group       string    `json:"group"`
	Reason      string    `json:"reason"`
	Error       string    `json:"error"`
	FailedAt    time.Time `json:"failed_at"`
	Position    string    `json:"position"`
	State       string    `json:"state"`
	ByBroker    bool      `json:"by_broker,omitempty"`
	PayloadGone bool      `json:"payload_gone,omitempty"`

	Checkpoint json.RawMessage `json:"checkpoint,omitempty"`
}

func (s stores) letterJSON(l *jobview.Job) letterJSON {
	return letterJSON{
		jobJSON: s.jobJSON(l), Group: s.queue.Names.Group, Reason: string(l.Reason), Error: l.Error, FailedAt: l.At.UTC(), Position: l.Position.String(),
		State: letterState(l), ByBroker: l.ByBroker, PayloadGone: l.Copy.AtSource, Checkpoint: jobview.Checkpoint(l.Copy),
	}
}

func letterState(l *jobview.Job) string {
	if l.State == status.Replayed {
		return "replayed"
	}
	return "pending"
}

// eachLetter yields them oldest first in each partition. Any error but letters.ErrUnreadable is the last.
func (s stores) eachLetter(ctx context.Context, filter inspect.Filter) iter.Seq2[*jobview.Job, error] {
	return func(yield func(*jobview.Job, error) bool) {
		snapshot, err := s.letters.Snapshot(ctx)
		if err != nil {
			yield(nil, err)
			return
		}
		for letter, err := range snapshot.All(ctx, inStore(jobview.Letters, filter)) {
			if !yield(s.opened(ctx, letter.State()), err) {
				return
			}
		}
	}
}

func (a *app) dlqList() *cobra.Command {
	var filter inspect.Filter
	list := listing[*jobview.Job, letterJSON]{
		plural: "dead letters",
		header: []string{"FAILED", "ID", "KIND", "REASON", "ATTEMPTS", "STATE", "ERROR"},
		row: func(l *jobview.Job) []string {
			return []string{formatTime(l.At), l.ID, cmp.Or(l.Kind, "-"), string(l.Reason), strconv.Itoa(l.Spent), letterState(l), display.Clip(l.Error, 40)}
		},
	}
	cmd := onStores(&cobra.Command{
		Use:   "list [QUEUE]",
		Short: "List the dead letters that wait for a replay or a purge",
		Example: `  shareq dlq list mail
  shareq dlq list mail --kind email.send --reason exhausted --since 2h
  shareq dlq list mail --state all --json | jq -r .error | sort | uniq -c`,
	}, func(ctx context.Context, s stores) error {
		list.asJSON = s.letterJSON
		if !list.wantsPage() {
			return list.print(&a.console, s.eachLetter(ctx, filter))
		}
		if _, err := s.letters.Snapshot(ctx); err != nil { // a listing of jobs takes a missing topic for an empty one
			return err
		}
		return list.printPage(&a.console, s.pages(ctx, inStore(jobview.Letters, filter)))
	})
	addLetterFilter(cmd, &filter)
	addStateFlag(cmd, &filter)
	list.addFlags(cmd)
	return cmd
}

func (a *app) dlqShow() *cobra.Command {
	var raw bool
	filter := inspect.Filter{States: anyLetter}
	cmd := &cobra.Command{
		Use:   "show [QUEUE] ID",
		Short: "Show each dead letter of a job in full, replayed ones too",
		Example: `  shareq dlq show mail 5MZQ3KXW7TUVJ2HN4RCDYB6EAF
  shareq dlq show mail 5MZQ3KXW7TUVJ2HN4RCDYB6EAF --raw > payload.bin`,
		Args:              cobra.MaximumNArgs(2),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 2 || len(args) == 1 && len(filter.IDs) == 0 {
				filter.IDs, args = append(filter.IDs, strings.TrimSpace(args[len(args)-1])), args[:len(args)-1]
			}
			switch {
			case len(filter.IDs) == 0:
				return usagef("no job is named; give its id")
			case raw && (a.json || len(filter.IDs) > 1):
				return usagef("--raw takes one id, and no --json")
			}
			return withStores(cmd, args, func(ctx context.Context, s stores) error { return a.show(ctx, s, filter, raw) })
		},
	}
	addLetterFilter(cmd, &filter)
	cmd.Flags().BoolVar(&raw, "raw", false, "print only the payload of the last letter, byte for byte unless to a terminal")
	return cmd
}

func (a *app) show(ctx context.Context, s stores, filter inspect.Filter, raw bool) error {
	var last *jobview.Job
	for letter, err := range s.eachLetter(ctx, filter) {
		switch {
		case errors.Is(err, letters.ErrUnreadable):
			continue
		case err != nil, raw:
		case a.json:
			err = printJSON(&a.console, s.letterJSON(letter))
		default:
			err = a.printLetter(letter, s.queue.Names.Group, last != nil)
		}
		if last = letter; err != nil {
			return err
		}
	}
	switch {
	case last == nil:
		return fmt.Errorf("no dead letter has the id %q", strings.Join(filter.IDs, `" or "`))
	case !raw:
		return nil
	case last.Copy.AtSource:
		return fmt.Errorf("the payload was at %s, which is gone", last.Copy.Source)
	case last.Copy.Sealed:
		return fmt.Errorf("the payload is sealed: %s", display.Unopened(last.Unopened))
	case isTerminal(a.out):
		a.printf("%s", last.Copy.Value)
		return nil
	}
	_, err := a.out.Write(last.Copy.Value)
	return err
}

func (a *app) printLetter(l *jobview.Job, group string, another bool) error {
	if another {
		a.printf("")
	}
	t := a.table()
	lines := func(label, text string) {
		for line := range strings.SplitSeq(text, "\n") {
			t.row(label, strings.ReplaceAll(line, "\t", "    "))
			label = ""
		}
	}
	t.row("ID", l.ID)
	t.row("Kind", cmp.Or(l.Kind, "-"))
	t.row("State", letterState(l))
	t.row("Reason", string(l.Reason))
	t.row("Attempts", strconv.Itoa(l.Spent))
	t.row("Enqueued", formatTime(l.EnqueuedAt)+" at "+l.Copy.Source.String())
	t.row("Failed", formatTime(l.At)+" in group "+group)
	if l.ByBroker {
		t.row("Letter", l.Position.String()+", written by the broker")
	} else {
		t.row("Letter", l.Position.String())
	}
	lines("Error", l.Error)
	if checkpoint := jobview.Checkpoint(l.Copy); checkpoint != nil {
		t.row("Checkpoint", display.Clip(string(checkpoint), 200))
	}
	if l.Copy.AtSource {
		t.row("Payload", "gone: "+l.Copy.Source.String()+" is no longer in its topic")
		return t.flush()
	}
	t.row("Key", string(l.Copy.Key))
	for _, h := range l.Copy.Headers {
		t.row("Header", h.Key+": "+string(h.Value))
	}
	const mostShown = 16 << 10
	var indented bytes.Buffer
	switch {
	case l.Copy.Sealed:
		t.row("Payload", "sealed: "+display.Unopened(l.Unopened))
	case len(l.Copy.Value) > mostShown:
		t.row("Payload", display.Clip(string(l.Copy.Value[:mostShown]), 200))
		t.row("", fmt.Sprintf("(%d bytes; --raw prints them all)", len(l.Copy.Value)))
	case json.Indent(&indented, l.Copy.Value, "", "  ") == nil:
		lines("Payload", strings.TrimSpace(indented.String()))
	default:
		t.row("Payload", string(l.Copy.Value))
	}
	return t.flush()
}

func (a *app) dlqReplay() *cobra.Command {
	var filter inspect.Filter
	var opts inspect.ReplayOptions
	ch := change{
		verb: "replay", doing: "Replaying", did: "Replayed", noun: "dead letter", when: "Failed", question: "Replay %s?",
		whySkipped: "the payload is gone or past a limit, or another replay or a purge came first",
		whyNone:    "No pending letter matches. With --again, replayed ones count too.",
	}
	cmd := onQueue(&cobra.Command{
		Use:   "replay [QUEUE]",
		Short: "Run dead letters again, in the group that failed them",
		Long: `Run dead letters again, in the group that failed them.

Each job keeps its id and gets fresh attempts. A letter is replayed once, so after
an interruption the same command does the rest. In a terminal it says what it
matched and asks first, unless --id names the jobs.`,
		Example: `  shareq dlq replay mail --kind email.send --since 2h --dry-run
  shareq dlq replay mail --kind email.send --since 2h --rate 50
  shareq dlq replay mail --id 5MZQ3KXW7TUVJ2HN4RCDYB6EAF --again`,
	}, func(ctx context.Context, in *inspect.Inspector) error {
		if opts.Again {
			ch.resume = "the same command without --again"
			ch.whyNone = "No letter matches."
		}
		replay := func(ctx context.Context, filter inspect.Filter, common inspect.ChangeOptions) (inspect.ChangeResult, error) {
			opts.ChangeOptions = common
			return in.Replay(ctx, filter, opts)
		}
		return ch.run(ctx, &a.console, filter, replay)
	})
	addLetterFilter(cmd, &filter)
	ch.addFlags(cmd)
	cmd.Flags().Var(parsedFlag(&opts.PerSecond, parseRate), "rate", "replay at most this `number` of jobs a second (default: no limit)")
	cmd.Flags().BoolVar(&opts.Again, "again", false, "include letters that were replayed before")
	cmd.Flags().BoolVar(&opts.StartOver, "start-over", false, "run a job with steps afresh, and not from the step that failed")
	cmd.Flags().BoolVar(&opts.ToQueue, "to-queue", false, "write to the queue's topic, where every group that reads it runs the jobs")
	return cmd
}

func parseRate(text string) (float64, error) {
	rate, err := strconv.ParseFloat(strings.TrimSpace(strings.TrimSuffix(strings.TrimSpace(text), "/s")), 64)
	if err != nil || !(rate > 0) {
		return 0, errors.New("it is not a number above 0, such as 50 or 0.5")
	}
	return rate, nil
}

func (a *app) dlqPurge() *cobra.Command {
	var filter inspect.Filter
	ch := change{
		verb: "purge", doing: "Purging", did: "Purged", noun: "dead letter", when: "Failed", question: "Purge %s for good?", alwaysAsks: true,
		whySkipped: "a replay or another purge came first",
	}
	cmd := onQueue(&cobra.Command{
		Use:   "purge [QUEUE]",
		Short: "Remove the dead letters that `list` shows for the same flags",
		Long: `Remove the dead letters that ` + "`list`" + ` shows for the same flags.

Kafka can only cut off the start of a partition, so a purged letter's bytes stay
until all letters before it are purged too, or retention takes them.`,
		Example: `  shareq dlq purge mail --reason expired
  shareq dlq purge mail --state all --until 30d --yes`,
	}, func(ctx context.Context, in *inspect.Inspector) error {
		defer collectOften()()
		return ch.run(ctx, &a.console, filter, in.Purge)
	})
	addLetterFilter(cmd, &filter)
	addStateFlag(cmd, &filter)
	ch.addFlags(cmd)
	return cmd
}
