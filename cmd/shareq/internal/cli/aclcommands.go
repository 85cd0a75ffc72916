package cli

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/observe"
	"github.com/shareq-go/shareq/internal/topology"
)

// eachQueuesACLCommands takes the arguments of setup.
func eachQueuesACLCommands(cmd *cobra.Command, queues []string) (all []string, err error) {
	if len(queues) == 0 {
		queues = namedQueues(cmd.Flags())
	}
	for i := range max(len(queues), 1) {
		err := withStores(cmd, queues[i:min(i+1, len(queues))], func(ctx context.Context, s stores) error {
			lines, err := aclCommands(ctx, s.queue, queues)
			all = append(all, slices.DeleteFunc(lines, func(line string) bool { return slices.Contains(all, line) })...)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}

// aclCommands returns lines for a shell, in which each role's principal is a variable. It uses
// a prefix only if it can see that no other topic has it, nor one of the queues that are being set up.
func aclCommands(ctx context.Context, q *observe.Queue, queues []string) (lines []string, err error) {
	topics, err := admin.ListTopics(ctx, q.Client)
	if err != nil {
		return nil, err
	}
	names := slices.AppendSeq(slices.Clone(queues), maps.Keys(topics))
	isForeign := func(name string) bool {
		isOwn := slices.ContainsFunc(q.Names.Topics(), func(t topology.Topic) bool { return t.Name == name })
		return !isOwn && strings.HasPrefix(name, q.Names.Prefix())
	}
	for _, grant := range q.Names.Grants(!slices.ContainsFunc(names, isForeign) && admin.CheckSeesAllTopics(ctx, q.Client) == nil) {
		words := []string{`kafka-acls.sh "$@" --add --allow-principal "User:${` + strings.ToUpper(string(grant.Role)) + `:?}"`}
		for _, operation := range grant.Operations.Names() {
			words = append(words, "--operation", operation)
		}
		for _, name := range grant.Names {
			words = append(words, "--"+grant.Resource, "'"+strings.ReplaceAll(name, "'", `'\''`)+"'")
		}
		if grant.IsPrefixed {
			words = append(words, "--resource-pattern-type prefixed")
		}
		lines = append(lines, strings.Join(words, " "))
	}
	return lines, nil
}
