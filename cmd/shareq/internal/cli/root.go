// Package cli is the shareq command: flags in, tables or JSON out. What a command
// does to a queue is in package inspect.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
)

// The exit codes.
const (
	exitFailed      = 1
	exitUsage       = 2
	exitInterrupted = 130
)

// usageError is a command line that cannot be carried out as it is written.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// app is what all commands share.
type app struct {
	console
	started bool // cobra has accepted the command line
}

// Run carries out one command line and returns the exit code.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := &app{console: console{in: stdin, out: stdout, log: stderr}}
	root := a.rootCommand()
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if ctx.Err() != nil {
		a.notef("shareq: interrupted")
		return exitInterrupted
	}
	a.reportError(err)
	if _, ok := errors.AsType[usageError](err); ok || !a.started {
		a.notef("See `%s --help`.", cmd.CommandPath())
		return exitUsage
	}
	return exitFailed
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "shareq",
		Short: "Set up, feed, watch and fix job queues on Kafka share groups",
		Long: `Set up, feed, watch and fix job queues on Kafka share groups.

The command reads the workers' SHAREQ_ variables, so in a worker's environment it
needs no arguments. A flag overrides its variable: --brokers is SHAREQ_BROKERS.`,
		Example: `  shareq dev &
  export SHAREQ_BROKERS=127.0.0.1:9092
  shareq setup mail
  shareq enqueue mail email.send '{"to":"ada@example.com"}'
  shareq stats mail`,
		Version:          version(),
		SilenceErrors:    true,
		SilenceUsage:     true,
		PersistentPreRun: func(*cobra.Command, []string) { a.started = true },
	}
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print JSON, one object to a line")
	root.AddCommand(a.devCommand(), a.keysCommand())
	for _, cmd := range []*cobra.Command{
		a.setupCommand(), a.enqueueCommand(), a.statsCommand(), a.doctorCommand(), a.dlqCommand(), a.timersCommand(), a.schedulesCommand(),
		a.jobCommand(), a.jobsCommand(), a.gatesCommand(), a.limitsCommand(), a.tenantsCommand(), a.batchCommand(),
		a.workersCommand(), a.pauseCommand(), a.resumeCommand(), a.webCommand(), a.teardownCommand(),
	} {
		addVariableFlags(cmd)
		root.AddCommand(cmd)
	}
	return root
}

// parent returns a command that only holds others, and refuses a mistyped one.
func parent(use, short string, children ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, RunE: func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return cmd.Help()
		}
		var known []string
		for _, child := range children {
			known = append(known, child.Name())
		}
		return usagef("unknown command %q; %s has %s", args[0], use, strings.Join(known, ", "))
	}}
	cmd.AddCommand(children...)
	return cmd
}

func version() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return "unknown"
	}
	return cmp.Or(info.Main.Version, "(devel)")
}
