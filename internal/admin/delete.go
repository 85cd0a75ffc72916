package admin

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// DeleteTopic returns once the broker that is asked no longer has the topic.
func DeleteTopic(ctx context.Context, client *kgo.Client, topic string) error {
	if _, err := kadm.NewClient(client).DeleteTopic(ctx, topic); err != nil && !Missing(err) {
		return MissingACL(err, "Delete", "topic", topic)
	}
	return settle(ctx, func() error {
		if _, err := CheckTopic(ctx, client, topic); !Missing(err) {
			return errors.Join(errNotYet, err)
		}
		return nil
	})
}

// DeleteGroup deletes a group of any type that has no members.
func DeleteGroup(ctx context.Context, client *kgo.Client, group string) error {
	err := AwaitCoordinator(ctx, func() error {
		_, err := kadm.NewClient(client).DeleteGroup(ctx, group)
		return err
	})
	if errors.Is(err, kerr.NonEmptyGroup) {
		return Remedy(err, "it still has members", "one that was killed leaves within a minute; then try again")
	}
	if errors.Is(err, kerr.GroupIDNotFound) {
		return nil
	}
	return MissingACL(err, "Delete", "group", group)
}

// ClearGroupSettings removes all that were chosen for a group.
func ClearGroupSettings(ctx context.Context, client *kgo.Client, group string) error {
	settings, err := GroupSettings(ctx, client, group)
	if err != nil {
		return err
	}
	var changes []kmsg.IncrementalAlterConfigsRequestResourceConfig
	for _, name := range settings.ChosenNames() {
		changes = append(changes, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: name, Op: kmsg.IncrementalAlterConfigOpDelete})
	}
	if err := alterGroup(ctx, client, group, changes); err != nil {
		return MissingACL(err, "AlterConfigs", "group", group)
	}
	return settle(ctx, func() error {
		if settings, err = GroupSettings(ctx, client, group); len(settings.ChosenNames()) > 0 {
			return errNotYet
		}
		return err
	})
}
