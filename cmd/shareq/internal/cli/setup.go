package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/settings"
	"github.com/shareq-go/shareq/internal/wire"
)

type setupJSON struct {
	DryRun bool            `json:"dry_run"`
	Steps  []setupStepJSON `json:"steps"`
	ACLs   []aclJSON       `json:"acls"`

	ACLCommands []string `json:"acl_commands,omitempty"` // in a dry run
}

type setupStepJSON struct {
	Resource   string            `json:"resource"`
	Name       string            `json:"name"`
	Changed    bool              `json:"changed"`
	Partitions int               `json:"partitions,omitempty"`
	Settings   map[string]string `json:"settings,omitempty"`
	Warnings   []string          `json:"warnings,omitempty"`
}

type aclJSON struct {
	Role       string   `json:"role"`
	Resource   string   `json:"resource"`
	Name       string   `json:"name"`
	Operations []string `json:"operations"`
}

func (a *app) setupCommand() *cobra.Command {
	var opts inspect.SetupOptions
	cmd := &cobra.Command{
		Use:   "setup [QUEUE...]",
		Short: "Create queues' topics and settings, or print the ACLs that they need",
		Long: `Create queues' topics and settings, or print the ACLs that they need.

What exists already is left as it is, so it is safe to repeat. It stops at the first queue that fails.`,
		Example: `  shareq setup mail
  shareq setup mail reports --partitions 16 --dry-run
  shareq setup orders --group billing --start-at-latest`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, args []string) error { return a.setup(cmd, args, opts) },
	}
	cmd.Flags().Var(parsedFlag(&opts.Partitions, parseCount), "partitions", "the `number` of partitions of a new queue (default 8)")
	cmd.Flags().Var(parsedFlag(&opts.MaxJobBytes, parseSize), "max-job-size", "give new topics just the room for a job of this `size`, such as 4MiB")
	cmd.Flags().Bool("ordered", false, "the workers have the queue as ordered")
	cmd.Flags().BoolVar(&opts.DryRun, "dry-run", false, "print what would be done and the ACLs, and change nothing")
	return cmd
}

func (a *app) setup(cmd *cobra.Command, queues []string, opts inspect.SetupOptions) error {
	var steps []inspect.SetupStep
	var acls []inspect.ACL
	err := withEachInspector(cmd, queues, func(ctx context.Context, in *inspect.Inspector) error {
		taken, err := in.Setup(ctx, opts)
		steps = append(steps, taken...)
		for _, acl := range in.ACLs() { // queues can share a group or a dead-letter topic
			if !slices.ContainsFunc(acls, func(have inspect.ACL) bool { return reflect.DeepEqual(have, acl) }) {
				acls = append(acls, acl)
			}
		}
		return err
	})
	var commands []string
	if err == nil && opts.DryRun {
		commands, err = eachQueuesACLCommands(cmd, queues)
	}
	switch {
	case len(steps) == 0:
		return err
	case a.json:
		result := setupJSON{DryRun: opts.DryRun, ACLCommands: commands}
		for _, step := range steps {
			result.Steps = append(result.Steps, setupStepJSON(step))
		}
		for _, acl := range acls {
			result.ACLs = append(result.ACLs, aclJSON(acl))
		}
		return errors.Join(err, printJSON(&a.console, result))
	}
	if err = errors.Join(err, a.printSetupSteps(steps, opts.DryRun)); err != nil || !opts.DryRun {
		return err
	}
	return a.printACLs(acls, commands)
}

func parseSize(text string) (int, error) {
	size, err := settings.ParseBytes(strings.TrimSpace(text))
	if err != nil || size < 1 || size > wire.MaxJobBytes {
		return 0, errors.New("it is not a size of up to 16MiB, such as 512KiB or 4MiB")
	}
	return int(size), nil
}

// withEachInspector checks every queue's name before it runs anything.
func withEachInspector(cmd *cobra.Command, queues []string, run func(context.Context, *inspect.Inspector) error) error {
	if len(queues) == 0 {
		queues = namedQueues(cmd.Flags())
	}
	if len(queues) < 2 {
		return withInspector(cmd, queues, run)
	}
	var distinct []string
	for _, queue := range queues {
		queue = strings.TrimSpace(queue)
		if !slices.Contains(distinct, queue) {
			distinct = append(distinct, queue)
		}
		if err := withInspector(cmd, []string{queue}, func(context.Context, *inspect.Inspector) error { return nil }); err != nil {
			return err
		}
	}
	for _, queue := range distinct {
		if err := withInspector(cmd, []string{queue}, run); err != nil {
			return fmt.Errorf("queue %q: %w", queue, err)
		}
	}
	return nil
}

func (a *app) printSetupSteps(steps []inspect.SetupStep, dryRun bool) error {
	did := map[string]string{"topic": "created", "group": "configured"}
	if dryRun {
		did = map[string]string{"topic": "to create", "group": "to configure"}
	}
	t := a.table("RESOURCE", "NAME", "ACTION", "SETTINGS")
	var warnings []string
	for _, step := range steps {
		action, changes := "unchanged", []string{}
		if step.Changed {
			action = did[step.Resource]
		}
		if step.Partitions > 0 {
			changes = append(changes, "partitions="+strconv.Itoa(step.Partitions))
		}
		for _, name := range slices.Sorted(maps.Keys(step.Settings)) {
			changes = append(changes, name+"="+step.Settings[name])
		}
		t.row(step.Resource, step.Name, action, strings.Join(changes, " "))
		warnings = append(warnings, step.Warnings...)
	}
	err := t.flush()
	for _, warning := range warnings {
		a.notef("Warning: %s.", warning)
	}
	return err
}

func (a *app) printACLs(acls []inspect.ACL, commands []string) error {
	a.printf("")
	a.printf("On a cluster with ACLs, allow:")
	t := a.table("ROLE", "RESOURCE", "NAME", "OPERATIONS")
	for _, acl := range acls {
		t.row(acl.Role, acl.Resource, acl.Name, strings.Join(acl.Operations, ", "))
	}
	err := t.flush()
	a.printf("")
	a.printf("The same as a script. Give it the connection's flags, and set each role's variable to its user, or leave its lines out.")
	a.printf("A prefix also covers any later topic or group whose name begins so.")
	for _, command := range commands {
		a.printf("%s", command)
	}
	return err
}
