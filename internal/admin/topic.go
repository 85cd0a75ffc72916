package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/topology"
)

// CheckTopic returns a topic's number of partitions, or an error if it is missing
// (shareq.ErrMissingTopic) or an ACL is (shareq.ErrMissingACL).
func CheckTopic(ctx context.Context, client *kgo.Client, topic string, needed ...kmsg.ACLOperation) (partitions int, err error) {
	details, err := describeTopic(ctx, client, topic)
	var missing topology.Operations
	for _, op := range needed {
		// Without Describe the broker tells nothing. A negative mask means that it did not say.
		if Denied(err) || err == nil && details.AuthorizedOperations >= 0 && details.AuthorizedOperations&(1<<op) == 0 {
			missing = append(missing, op)
		}
	}
	switch {
	case len(missing) > 0:
		return 0, MissingACL(kerr.TopicAuthorizationFailed, strings.Join(missing.Names(), " and "), "topic", topic)
	case Denied(err):
		return 0, MissingACL(err, "Describe", "topic", topic)
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		return 0, Remedy(err, fmt.Sprintf("topic %q does not exist", topic), "create it, for example with `shareq setup`")
	case err != nil:
		return 0, fmt.Errorf("describe topic %q: %w", topic, err)
	}
	return len(details.Partitions), nil
}

// describeTopic asks a broker, where kadm would answer from its cache.
func describeTopic(ctx context.Context, client *kgo.Client, topic string) (kmsg.MetadataResponseTopic, error) {
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	req.IncludeTopicAuthorizedOperations = true
	resp, err := req.RequestWith(ctx, client)
	if err != nil {
		return kmsg.MetadataResponseTopic{}, err
	}
	if len(resp.Topics) != 1 {
		return kmsg.MetadataResponseTopic{}, errors.New("the broker's answer does not name it")
	}
	return resp.Topics[0], kerr.ErrorForCode(resp.Topics[0].ErrorCode)
}

// RequireTopic is [CheckTopic] for a topic that must exist. It gives one that was created
// a moment ago the time to reach the broker that is asked.
func RequireTopic(ctx context.Context, client *kgo.Client, topic string, needed ...kmsg.ACLOperation) (partitions int, err error) {
	err = RideOut(ctx, func() (err error) {
		partitions, err = CheckTopic(ctx, client, topic, needed...)
		return err
	})
	return partitions, err
}

// SizedForQueue returns what to compare a topic's settings with. One without room for any job needs
// only room for those of its queue, if somebody has chosen a limit for that.
func SizedForQueue(ctx context.Context, client *kgo.Client, queue string, of topology.Topic, have Settings) topology.Topic {
	if want, _ := strconv.Atoi(of.Settings[topology.MaxMessageBytes]); have.Int(topology.MaxMessageBytes) >= want {
		return of
	}
	settings, _ := TopicSettings(ctx, client, queue) // or else none is known to be chosen
	if !settings[topology.MaxMessageBytes].Chosen {
		return of
	}
	return of.Sized(settings.Int(topology.MaxMessageBytes))
}

// CompareTopic checks one of the worker's own topics against what it would be
// created with. A fault loses jobs; a warning only hinders some.
func CompareTopic(of topology.Topic, have Settings) (warnings []string, fault error) {
	topic, want := of.Name, of.Settings
	policy, ok := have["cleanup.policy"]
	holdsJobs := of.Kind != topology.StatusTopic
	if ok && holdsJobs && !have.KeepsAll() && slices.ContainsFunc(strings.Split(policy.Value, ","), func(p string) bool {
		return !slices.Contains(strings.Split(want["cleanup.policy"], ","), strings.TrimSpace(p))
	}) {
		fault = Remedy(nil, fmt.Sprintf("topic %q has cleanup.policy=%s, which would remove waiting jobs", topic, policy.Value), "set it to "+want["cleanup.policy"])
	}
	for _, name := range []string{"max.message.bytes", "delete.retention.ms"} {
		least, err := strconv.Atoi(want[name])
		if value := have.Int(name); err == nil && value > 0 && value < least {
			warnings = append(warnings, fmt.Sprintf("topic %q has %s=%d; raise it to %d", topic, name, value, least))
		}
	}
	return warnings, fault
}

// ListTopics returns the ids of the topics that the login may describe, by name.
func ListTopics(ctx context.Context, client *kgo.Client) (map[string][16]byte, error) {
	resp, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, client)
	if err != nil {
		return nil, fmt.Errorf("list the topics: %w", err)
	}
	topics := map[string][16]byte{}
	for _, topic := range resp.Topics {
		if topic.Topic != nil {
			topics[*topic.Topic] = topic.TopicID
		}
	}
	return topics, nil
}
