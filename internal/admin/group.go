package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/topology"
)

// Limits is what the broker allows a share group; 0 where that cannot be read.
type Limits struct {
	Deliveries, Window int
}

// ReadLimits takes the limits from a group's settings or, before Kafka 4.3, the broker's.
func ReadLimits(ctx context.Context, client *kgo.Client, group Settings) Limits {
	limits := Limits{group.Int(topology.DeliveryLimit), group.Int(topology.Window)}
	if limits.Deliveries == 0 || limits.Window == 0 {
		broker, _ := BrokerSettings(ctx, client) // commonly denied
		limits.Deliveries = cmp.Or(limits.Deliveries, broker.Int("group."+topology.DeliveryLimit))
		limits.Window = cmp.Or(limits.Window, broker.Int("group."+topology.Window))
	}
	return limits
}

// CheckRenewal reports a group whose locks cannot be renewed.
func CheckRenewal(group string, settings Settings) error {
	if strings.EqualFold(settings[topology.Renewal].Value, "false") {
		return fmt.Errorf("group %q has %s=false, so slow jobs would run twice; set it to true", group, topology.Renewal)
	}
	return nil
}

// PrepareGroup fixes where a share group starts in a topic, which Kafka would
// leave open until the first acknowledgement, and hides aborted transactions from
// it. A setting that somebody chose stays, and so does the group's progress.
func PrepareGroup(ctx context.Context, client *kgo.Client, of topology.ShareGroup) (limits Limits, warnings []string, err error) {
	group, topic, atLatest := of.Name, of.Topic, of.StartAtLatest
	settings, err := GroupSettings(ctx, client, group)
	if err != nil && !Denied(err) {
		return limits, nil, err
	}
	readable := err == nil
	if err := CheckRenewal(group, settings); err != nil {
		return limits, nil, err
	}

	reset := settings[topology.OffsetReset]
	if reset.Chosen && strings.EqualFold(reset.Value, "latest") || !reset.Chosen && atLatest {
		if warnings, err = seed(ctx, client, group, topic, true); err != nil {
			return limits, nil, err
		}
	}
	// After seeding at the latest, "earliest" is left to cover partitions added later.
	wanted := map[string]string{}
	for name, value := range topology.ShareGroupSettings() {
		if !settings[name].Chosen {
			wanted[name] = value
		}
	}
	if readable && len(wanted) > 0 {
		if err = SetGroupSettings(ctx, client, group, wanted); err == nil {
			clear(wanted)
		} else if !Denied(err) && !errors.Is(err, kerr.PolicyViolation) {
			return limits, nil, err
		}
	}

	const remedy = "group %q may %s: set %s on it, or grant DescribeConfigs and AlterConfigs on the group"
	if wanted[topology.Isolation] != "" {
		warnings = append(warnings, fmt.Sprintf(remedy, group, "run the jobs of aborted transactions", topology.Isolation+"=read_committed"))
	}
	if wanted[topology.OffsetReset] != "" {
		more, err := seed(ctx, client, group, topic, atLatest)
		if err != nil {
			return limits, nil, err
		}
		warnings = append(append(warnings, more...), fmt.Sprintf(remedy, group, "skip the first jobs of partitions that are added later", topology.OffsetReset+"=earliest"))
	}
	return ReadLimits(ctx, client, settings), warnings, nil
}

// seed gives a start to each partition that has none. It needs only Read ACLs,
// but an empty group.
func seed(ctx context.Context, client *kgo.Client, group, topic string, atLatest bool) (warnings []string, err error) {
	// The broker also says "no start" when it fails to read one, so of a group that
	// exists that is believed only after it has said so for a while.
	believeAt, started := time.Now(), map[int32]bool{}
	if described, _ := kadm.NewClient(client).DescribeShareGroups(ctx, group); !errors.Is(described[group].Err, kerr.GroupIDNotFound) {
		believeAt = believeAt.Add(3 * time.Second)
	}
	err = settle(ctx, func() error {
		progress, err := ReadProgress(ctx, client, group, topic)
		if err != nil {
			return err
		}
		for _, p := range progress {
			if p.Started() {
				started[p.Partition] = true
			}
		}
		isNew := len(started) == 0
		starts := kadm.Offsets{}
		for _, p := range progress {
			switch {
			case started[p.Partition]:
			case atLatest && isNew:
				starts.AddOffset(topic, p.Partition, p.End, -1)
			default:
				starts.AddOffset(topic, p.Partition, p.Start, -1)
			}
		}
		if len(starts) == 0 {
			return nil
		}
		if time.Now().Before(believeAt) {
			return errNotYet
		}
		altered, err := kadm.NewClient(client).AlterShareGroupOffsets(ctx, group, starts)
		switch err = cmp.Or(err, altered.Error()); {
		case errors.Is(err, kerr.NonEmptyGroup) && isNew:
			return errors.Join(errNotYet, err) // another worker may have seeded it and joined just now
		case errors.Is(err, kerr.NonEmptyGroup):
			warnings = []string{fmt.Sprintf("group %q has no start in %d partitions of %q, and cannot be given one while it has members; set %s=earliest on it",
				group, len(starts[topic]), topic, topology.OffsetReset)}
			return nil
		}
		return err
	})
	switch {
	case errors.Is(err, kerr.GroupAuthorizationFailed):
		return nil, fmt.Errorf("a right is missing: grant Read on group %q: %w", group, err)
	case err != nil:
		return nil, fmt.Errorf("cannot fix where group %q starts, so it could skip jobs; set %s on it: %w", group, topology.OffsetReset, err)
	}
	return warnings, nil
}
