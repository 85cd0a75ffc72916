package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/shareq-go/shareq/inspect"
)

type findingJSON struct {
	Severity string `json:"severity"`
	Subject  string `json:"subject"`
	Harm     string `json:"harm,omitempty"`
	Detail   string `json:"detail"`
	Remedy   string `json:"remedy,omitempty"`
	Fixable  bool   `json:"fixable,omitempty"`
}

func (a *app) doctorCommand() *cobra.Command {
	var fix, yes bool
	cmd := onQueue(&cobra.Command{
		Use:   "doctor [QUEUE]",
		Short: "Find what can lose or stall a queue's jobs, and say how to fix it",
		Long: `Find what can lose or stall a queue's jobs, and say how to fix it.

It checks the ACLs of the login that it runs with, so give it a worker's to see
why that worker does not start. The exit code is 1 if there is a fault.`,
		Example: `  shareq doctor mail
  shareq doctor mail --fix`,
	}, func(ctx context.Context, in *inspect.Inspector) error {
		findings, err := in.Diagnose(ctx)
		if err != nil {
			return err
		}
		if err := a.printFindings(findings); err != nil {
			return err
		}
		fixable := slices.DeleteFunc(slices.Clone(findings), func(f inspect.Finding) bool { return f.Fix == nil })
		faults := 0
		for _, f := range findings {
			if f.Severity == inspect.SeverityFault && (!fix || f.Fix == nil) {
				faults++
			}
		}
		switch {
		case len(fixable) == 0:
		case !fix:
			a.notef("With --fix, doctor applies the remedies marked *.")
		case !yes && !a.confirm(ctx, fmt.Sprintf("Apply the remedies marked * (%d)?", len(fixable))):
			return fmt.Errorf("%w; answer y, or pass --yes", inspect.ErrDeclined)
		default:
			err = a.applyFixes(ctx, fixable)
		}
		if faults > 0 {
			err = errors.Join(err, errors.New("found "+count(faults, "fault")))
		}
		return err
	})
	cmd.Flags().BoolVar(&fix, "fix", false, "apply the remedies that the command can")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "ask no question")
	return cmd
}

func (a *app) printFindings(findings []inspect.Finding) error {
	t := a.table()
	for _, f := range findings {
		if a.json {
			if err := printJSON(&a.console, findingJSON{string(f.Severity), f.Subject, f.Harm, f.Detail, f.Remedy, f.Fix != nil}); err != nil {
				return err
			}
			continue
		}
		if f.Harm != "" {
			f.Detail = f.Harm + ": " + f.Detail
		}
		t.row(string(f.Severity), f.Subject, f.Detail)
		switch {
		case f.Fix != nil:
			t.row("", "", "Remedy*: "+f.Remedy)
		case f.Remedy != "":
			t.row("", "", "Remedy: "+f.Remedy)
		}
	}
	return t.flush()
}

func (a *app) applyFixes(ctx context.Context, findings []inspect.Finding) error {
	var failures []error
	for _, f := range findings {
		if err := f.Fix(ctx); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", f.Subject, err))
		} else {
			a.notef("Fixed %s: %s", f.Subject, f.Remedy)
		}
	}
	return errors.Join(failures...)
}
