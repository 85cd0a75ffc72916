package cli

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/display"
)

type statsJSON struct {
	Time             time.Time     `json:"time"`
	Queue            string        `json:"queue"`
	Group            string        `json:"group"`
	Workers          int           `json:"workers"`
	Backlog          *int64        `json:"backlog"` // null, as each of the pointers is, if it is unknown
	RetryBacklog     *int64        `json:"retry_backlog"`
	OldestAgeSeconds *float64      `json:"oldest_age_seconds"`
	WaitingTimers    int64         `json:"waiting_timers"`
	DueTimers        int64         `json:"due_timers"`
	Leases           int64         `json:"leases"`
	WaitingAtGates   int64         `json:"waiting_at_gates"`
	DueAtGates       int64         `json:"due_at_gates"`
	AwaitingTurn     int64         `json:"awaiting_turn,omitempty"`
	DeadLetters      *int64        `json:"dead_letters"`
	Paused           bool          `json:"paused"`
	Pauses           int           `json:"pauses"`
	PausedJobs       int64         `json:"paused_jobs"`
	CancelMarks      int           `json:"cancel_marks"`
	RetryingTimers   int64         `json:"retrying_timers"`
	Steps            stepStatsJSON `json:"steps"`
}

type stepStatsJSON struct {
	Waiting  int64 `json:"waiting"`
	Asleep   int64 `json:"asleep"`
	Retrying int64 `json:"retrying"`
	Due      int64 `json:"due"`
	Running  int64 `json:"running"`
}

func (a *app) statsCommand() *cobra.Command {
	var watch bool
	var listen string
	interval := 2 * time.Second
	cmd := onQueue(&cobra.Command{
		Use:   "stats [QUEUE]",
		Short: "Show a queue's backlog, workers, timers and dead letters",
		Example: `  shareq stats mail
  shareq stats mail --watch --interval 10s
  shareq stats mail --listen :9464`,
	}, func(ctx context.Context, in *inspect.Inspector) error {
		defer collectOften()()
		switch {
		case watch && listen != "":
			return usagef("choose --watch or --listen")
		case interval < 100*time.Millisecond:
			return usagef("--interval must be at least 100ms")
		}
		stats, err := in.Stats(ctx)
		switch {
		case err != nil:
			return err
		case listen != "":
			return a.serveMetrics(ctx, in, stats, listen)
		case watch:
			return a.watch(ctx, in, stats, interval)
		case a.json:
			return printJSON(&a.console, newStatsJSON(stats))
		}
		var pauses []inspect.Pause
		if stats.Pauses > 0 {
			if pauses, err = in.Pauses(ctx); err != nil {
				return err
			}
		}
		return a.printStats(stats, pauses)
	})
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "print a line at each interval, until interrupted")
	cmd.Flags().Var(parsedFlag(&interval, display.ParseDuration), "interval", "the `duration` between the lines of --watch (default 2s)")
	cmd.Flags().StringVar(&listen, "listen", "", "serve Prometheus metrics on this `host:port`, at /metrics, until interrupted")
	return cmd
}

func newStatsJSON(s inspect.Stats) statsJSON {
	var age *float64
	if s.OldestAge >= 0 {
		age = new(float64(s.OldestAge.Milliseconds()) / 1000)
	}
	return statsJSON{
		time.Now().UTC().Truncate(time.Millisecond), s.Queue, s.Group, s.Workers, nilIfUnknown(s.Backlog), nilIfUnknown(s.RetryBacklog),
		age, s.WaitingTimers, s.DueTimers, s.Leases, s.WaitingAtGates, s.DueAtGates, s.AwaitingTurn,
		nilIfUnknown(s.DeadLetters), s.Paused, s.Pauses, s.PausedJobs, s.CancelMarks, s.RetryingTimers, stepStatsJSON(s.Steps),
	}
}

func nilIfUnknown(figure int64) *int64 {
	if figure < 0 {
		return nil
	}
	return &figure
}

func oldest(s inspect.Stats) string {
	if s.OldestAge < 0 {
		return "unknown"
	}
	if s.Backlog+s.RetryBacklog == 0 {
		return "-"
	}
	return s.OldestAge.Round(time.Second).String()
}

func formatFigure(figure int64) string {
	if figure < 0 {
		return "unknown"
	}
	return strconv.FormatInt(figure, 10)
}

func (a *app) printStats(s inspect.Stats, pauses []inspect.Pause) error {
	t := a.table()
	number := func(label string, n int64) { t.row(label, formatFigure(n)) }
	t.row("Queue", s.Queue)
	t.row("Group", s.Group)
	number("Workers", int64(s.Workers))
	number("Backlog", s.Backlog)
	number("Retry backlog", s.RetryBacklog)
	t.row("Oldest job", oldest(s))
	number("Waiting timers", s.WaitingTimers)
	if s.RetryingTimers > 0 {
		number("Of those retrying", s.RetryingTimers)
	}
	number("Due timers", s.DueTimers)
	number("Leases", s.Leases)
	if s.WaitingAtGates > 0 {
		number("Waiting at gates", s.WaitingAtGates)
	}
	if s.DueAtGates > 0 {
		number("Due at gates", s.DueAtGates)
	}
	if s.AwaitingTurn > 0 {
		number("Of those awaiting a turn", s.AwaitingTurn)
	}
	if steps := s.Steps; steps != (inspect.StepStats{}) {
		const format = "%d waiting, %d asleep, %d retrying, %d due, %d running"
		t.row("Jobs with steps", fmt.Sprintf(format, steps.Waiting, steps.Asleep, steps.Retrying, steps.Due, steps.Running))
	}
	if s.DeadLetters < 0 {
		t.row("Dead letters", "unknown; `shareq dlq list` names the ACL that is missing")
	} else {
		number("Dead letters", s.DeadLetters)
	}
	for _, p := range pauses {
		t.row("Paused", p.Match.String()+", since "+formatMoment(p.Since))
	}
	if s.PausedJobs > 0 {
		number("Paused timers", s.PausedJobs)
	}
	if s.CancelMarks > 0 {
		number("Cancel marks", int64(s.CancelMarks))
	}
	return t.flush()
}

// watchNote is what most queues have none of, and so has no column.
func watchNote(s inspect.Stats) (note string) {
	if atGates := s.WaitingAtGates + s.DueAtGates; atGates > 0 {
		note = fmt.Sprintf("  %d at gates", atGates)
	}
	switch {
	case s.Paused:
		return note + "  paused"
	case s.Pauses > 0:
		return note + "  partly paused"
	}
	return note
}

// watch outlasts an outage, which may be the very thing that is being watched.
func (a *app) watch(ctx context.Context, in *inspect.Inspector, stats inspect.Stats, interval time.Duration) error {
	const form = "%-8s  %7v  %10v  %10v  %10v  %9v  %7v  %7v  %8v%s"
	if !a.json {
		a.printf(form, "UTC", "WORKERS", "BACKLOG", "RETRY", "OLDEST", "WAITING", "DUE", "LEASES", "DEAD", "")
	}
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for err := error(nil); ctx.Err() == nil; stats, err = in.Stats(ctx) {
		switch {
		case err != nil:
			a.reportError(err)
		case a.json:
			if err := printJSON(&a.console, newStatsJSON(stats)); err != nil {
				return fmt.Errorf("print: %w", err)
			}
		default:
			a.printf(form, time.Now().UTC().Format(time.TimeOnly), stats.Workers, formatFigure(stats.Backlog), formatFigure(stats.RetryBacklog),
				oldest(stats), stats.WaitingTimers, stats.DueTimers, stats.Leases, formatFigure(stats.DeadLetters), watchNote(stats))
		}
		select {
		case <-ctx.Done():
		case <-ticker.C:
		}
	}
	return nil
}
