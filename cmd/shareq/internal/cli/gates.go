package cli

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/display"
)

type gateJSON struct {
	Type           string    `json:"type"`
	Rule           string    `json:"rule"`
	Key            string    `json:"key"`
	KeyBase64      []byte    `json:"key_base64,omitempty"`
	Limit          int       `json:"limit"`
	PeriodSeconds  float64   `json:"period_seconds,omitempty"`
	Waiting        int       `json:"waiting"`
	Holding        int       `json:"holding"`
	Spent          int       `json:"spent,omitempty"`
	HeldSince      time.Time `json:"held_since,omitzero"`
	Holders        []string  `json:"holders"`
	Waiters        []string  `json:"waiters"`
	Used           int       `json:"used"`
	Overridden     bool      `json:"overridden,omitempty"`
	ThrottledUntil time.Time `json:"throttled_until,omitzero"`
}

func newGateJSON(g inspect.Gate) gateJSON {
	key, keyBytes := textOrBytes([]byte(g.Key))
	return gateJSON{
		g.Type, g.Rule, key, keyBytes, g.Limit, g.Period.Seconds(), g.Waiting, g.Holding, g.Spent, g.HeldSince.UTC(),
		append([]string{}, g.Holders...), append([]string{}, g.Waiters...), g.Used, g.IsOverridden, g.ThrottledUntil.UTC(),
	}
}

func (a *app) gatesCommand() *cobra.Command {
	var limit int
	cmd := onQueue(&cobra.Command{
		Use:   "gates [QUEUE]",
		Short: "List the busiest gates, with the jobs that hold them and wait at them",
		Long: `List the busiest gates, with the jobs that hold them and wait at them.

A gate is one key of a concurrency, rate, unique or debounce rule, or of an ordered queue.
"shareq doctor" finds a holder whose job is gone.`,
		Example: `  shareq gates mail
  shareq gates mail --limit 100 --json`,
	}, func(ctx context.Context, in *inspect.Inspector) error {
		gates, err := in.Gates(ctx, limit)
		if err != nil {
			return err
		}
		if len(gates) == 0 && !a.json {
			a.notef("No job is at a gate.")
		}
		t := a.table("TYPE", "RULE", "KEY", "LIMIT", "WAITING", "HOLDING", "HELD FOR", "HOLDERS", "NEXT")
		for _, g := range gates {
			if !a.json {
				t.row(gateRow(g)...)
			} else if err := printJSON(&a.console, newGateJSON(g)); err != nil {
				return err
			}
		}
		return t.flush()
	})
	cmd.Flags().Var(parsedFlag(&limit, parsePageSize), "limit", "print at most this `number` (default 20)")
	return cmd
}

func gateRow(g inspect.Gate) []string {
	limit, heldFor := strconv.Itoa(g.Limit), "-"
	if g.Type == "rate" {
		limit = fmt.Sprintf("%d in %v", g.Limit, g.Period)
	}
	if g.IsOverridden {
		limit += " (set)"
	}
	if !g.ThrottledUntil.IsZero() {
		limit += ", throttled for " + max(time.Until(g.ThrottledUntil), time.Second).Round(time.Second).String()
	}
	holding := strconv.Itoa(g.Holding + g.Spent)
	if g.Used > g.Holding+g.Spent {
		holding += ", costing " + strconv.Itoa(g.Used)
	}
	if g.Holding > 0 {
		heldFor = max(time.Since(g.HeldSince), 0).Round(time.Second).String()
	}
	return []string{
		g.Type, cmp.Or(g.Rule, "-"), cmp.Or(display.Clip(g.Key, 40), "-"), limit, strconv.Itoa(g.Waiting), holding, heldFor,
		firstIDs(g.Holders, 2, g.Holding), firstIDs(g.Waiters, 1, 0),
	}
}

// firstIDs shows up to n of some ids, and whether there are more among all.
func firstIDs(ids []string, n, all int) string {
	ids = ids[:min(len(ids), n)]
	text := strings.Join(ids, ", ")
	if all > len(ids) && text != "" {
		text += ", …"
	}
	return cmp.Or(text, "-")
}
