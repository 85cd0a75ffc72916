package admin

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/topology"
)

// Limits is what the broker allows a share group; 0 where that cannot be read.
type Limits struct {
	Deliveries, Window int

	// MayGetAborted means that the group's isolation level could not be set, or not be read.
	MayGetAborted bool
}

// ReadLimits takes the limits from a group's settings or, before Kafka 4.3, the broker's.
func ReadLimits(ctx context.Context, client *kgo.Client, group Settings) Limits {
	limits := Limits{Deliveries: group.Int(topology.DeliveryLimit), Window: group.Int(topology.Window)}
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
		return Remedy(nil, fmt.Sprintf("group %q has %s=false, so slow jobs would run twice", group, topology.Renewal), "set it to true")
	}
	return nil
}

// MayRaiseDeliveries reports whether a group should get [topology.MostDeliveries]. Before Kafka 4.3 it has no such setting.
func MayRaiseDeliveries(of topology.ShareGroup, settings Settings) bool {
	limit := settings.Int(topology.DeliveryLimit)
	return of.HasTimers && !settings[topology.DeliveryLimit].Chosen && limit > 0 && limit < topology.MostDeliveries
}

// PrepareGroup fixes where a share group starts in a topic, which Kafka would
// leave open until the first acknowledgement, hides aborted transactions from it, and raises
// its delivery limit where it can. A setting that somebody chose stays, and so does the group's progress.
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

	skips, err := skipsHistory(ctx, client, of, settings[topology.OffsetReset])
	if err != nil {
		return limits, nil, err
	}
	if skips {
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
		} else if !Denied(err) && !refusesSettings(err) {
			return limits, nil, err
		}
	}

	const remedy = "group %q may %s: set %s on it, or grant DescribeConfigs and AlterConfigs on the group"
	if wanted[topology.Isolation] != "" {
		warnings = append(warnings, fmt.Sprintf(remedy, group, "be handed the jobs of aborted transactions, which costs its workers a read for each transaction", topology.Isolation+"=read_committed"))
	}
	if wanted[topology.OffsetReset] != "" {
		more, err := seed(ctx, client, group, topic, atLatest)
		if err != nil {
			return limits, nil, err
		}
		warnings = append(append(warnings, more...), fmt.Sprintf(remedy, group, "skip the first jobs of partitions that are added later", topology.OffsetReset+"=earliest"))
	}
	limits = ReadLimits(ctx, client, settings)
	limits.MayGetAborted = wanted[topology.Isolation] != ""
	most := map[string]string{topology.DeliveryLimit: strconv.Itoa(topology.MostDeliveries)}
	if MayRaiseDeliveries(of, settings) && SetGroupSettings(ctx, client, group, most) == nil { // alone, since a broker may allow less
		limits.Deliveries = topology.MostDeliveries
	}
	return limits, warnings, nil
}

// Member is a member of a share group. kadm's type lacks the ids of its topics.
type Member = kmsg.ShareGroupDescribeResponseGroupMember

// DescribeGroup returns a share group's members. The error about one that does not exist matches kerr.GroupIDNotFound.
func DescribeGroup(ctx context.Context, client *kgo.Client, group string) (members []Member, err error) {
	req := kmsg.NewPtrShareGroupDescribeRequest()
	req.GroupIDs = []string{group}
	err = AwaitCoordinator(ctx, func() error {
		resp, err := req.RequestWith(ctx, client)
		if err != nil {
			return err
		}
		for _, answer := range resp.Groups {
			members, err = answer.Members, ResponseError(answer.ErrorCode, answer.ErrorMessage)
		}
		return err
	})
	return members, err
}

// CheckGroupRead sends the heartbeat of a member that does not exist. The broker
// checks the ACL first, whether or not the group exists, and changes nothing.
func CheckGroupRead(ctx context.Context, client *kgo.Client, group string) error {
	req := kmsg.NewPtrHeartbeatRequest()
	req.Group, req.MemberID = group, "shareq-check"
	err := AwaitCoordinator(ctx, func() error {
		resp, err := req.RequestWith(ctx, client)
		if err == nil && resp.ErrorCode == kerr.GroupAuthorizationFailed.Code {
			return kerr.GroupAuthorizationFailed
		}
		return err
	})
	return MissingACL(err, "Read", "group", group)
}
