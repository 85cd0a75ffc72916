package cli

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/display"
)

type limitJSON struct {
	Type      string    `json:"type,omitempty"`
	Rule      string    `json:"rule"`
	Key       string    `json:"key"`
	KeyBase64 []byte    `json:"key_base64,omitempty"`
	Limit     int       `json:"limit,omitempty"`
	SetBy     string    `json:"set_by,omitempty"`
	SetAt     time.Time `json:"set_at,omitzero"`
}

func newLimitJSON(l inspect.Limit) limitJSON {
	key, keyBytes := textOrBytes([]byte(l.Key))
	return limitJSON{Type: l.Type, Rule: l.Rule, Key: key, KeyBase64: keyBytes, Limit: l.Limit, SetBy: l.SetBy, SetAt: l.SetAt.UTC()}
}

func (a *app) limitsCommand() *cobra.Command {
	cmd := onQueue(&cobra.Command{
		Use:   "limits [QUEUE]",
		Short: "List, set or clear the limits that single keys have in place of the code's",
		Example: `  shareq limits webhooks
  shareq limits set webhooks api acme 500
  shareq limits clear webhooks api acme`,
	}, a.listLimits)
	cmd.AddCommand(
		onQueue(&cobra.Command{Use: "list [QUEUE]", Short: "List the limits that are set, as `shareq limits` does"}, a.listLimits),
		onQueueAnd(&cobra.Command{
			Use:   "set QUEUE RULE KEY NUMBER",
			Short: "Give one key of a concurrency limit or a rate a number of its own",
			Long: `Give one key of a concurrency limit or a rate a number of its own.

It applies at once, also to the jobs that wait, and outlasts deploys. A rate keeps the
period that the code gives it. For a rule without a key function, give the key as ''.`,
		}, 3, 3, a.setLimit),
		onQueueAnd(&cobra.Command{Use: "clear QUEUE RULE KEY", Short: "Let the code's number apply to a key again"}, 2, 2, a.clearLimit),
	)
	return cmd
}

func (a *app) listLimits(ctx context.Context, in *inspect.Inspector) error {
	limits, err := in.Limits(ctx)
	if err != nil {
		return err
	}
	if len(limits) == 0 && !a.json {
		a.notef("No limit is set, so the code's numbers apply.")
	}
	t := a.table("TYPE", "RULE", "KEY", "LIMIT", "SET BY", "SET AT")
	for _, l := range limits {
		if !a.json {
			t.row(l.Type, l.Rule, cmp.Or(display.Clip(l.Key, 40), "-"), strconv.Itoa(l.Limit), cmp.Or(l.SetBy, "-"), formatMoment(l.SetAt))
		} else if err := printJSON(&a.console, newLimitJSON(l)); err != nil {
			return err
		}
	}
	return t.flush()
}

func (a *app) setLimit(ctx context.Context, in *inspect.Inspector, args []string) (err error) {
	limit := inspect.Limit{Rule: strings.TrimSpace(args[0]), Key: args[1]}
	if limit.Limit, err = display.ParseNumber(args[2]); err != nil {
		return usagef("the limit %w", err)
	}
	if err := in.SetLimit(ctx, limit.Rule, limit.Key, limit.Limit); err != nil {
		return err
	}
	if a.json {
		return printJSON(&a.console, newLimitJSON(limit))
	}
	a.printf("The limit %q is now %s for the key %q.", limit.Rule, display.Number(limit.Limit), limit.Key)
	return nil
}

// clearLimit looks first, since a mistyped key would otherwise pass unnoticed.
func (a *app) clearLimit(ctx context.Context, in *inspect.Inspector, args []string) error {
	cleared := inspect.Limit{Rule: strings.TrimSpace(args[0]), Key: args[1]}
	limits, err := in.Limits(ctx)
	if err == nil {
		err = in.ClearLimit(ctx, cleared.Rule, cleared.Key)
	}
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(limits, func(l inspect.Limit) bool { return l.Rule == cleared.Rule && l.Key == cleared.Key }) {
		a.notef("shareq: no limit was set for that key; `shareq limits` lists those that are")
	}
	if a.json {
		return printJSON(&a.console, newLimitJSON(cleared))
	}
	a.printf("The code's number for %q applies to the key %q.", cleared.Rule, cleared.Key)
	return nil
}
