package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/topology"
)

// CheckTopic returns a topic's number of partitions, or an error if it is missing
// (kerr.UnknownTopicOrPartition) or an ACL is (see Denied).
func CheckTopic(ctx context.Context, client *kgo.Client, topic string, needed ...kmsg.ACLOperation) (partitions int, err error) {
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	req.IncludeTopicAuthorizedOperations = true
	resp, err := req.RequestWith(ctx, client)
	if err == nil && len(resp.Topics) != 1 {
		err = errors.New("the broker's answer does not name it")
	}
	if err == nil {
		err = kerr.ErrorForCode(resp.Topics[0].ErrorCode)
	}
	var missing topology.Operations
	for _, op := range needed {
		// Without Describe the broker tells nothing. A negative mask means that it did not say.
		if Denied(err) || err == nil && resp.Topics[0].AuthorizedOperations >= 0 && resp.Topics[0].AuthorizedOperations&(1<<op) == 0 {
			missing = append(missing, op)
		}
	}
	switch {
	case len(missing) > 0:
		return 0, fmt.Errorf("a right is missing: grant %s on topic %q: %w", strings.Join(missing.Names(), " and "), topic, kerr.TopicAuthorizationFailed)
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		return 0, fmt.Errorf("topic %q does not exist; create it, for example with `shareq setup`: %w", topic, err)
	case err != nil:
		return 0, fmt.Errorf("describe topic %q: %w", topic, err)
	}
	return len(resp.Topics[0].Partitions), nil
}

// CreateTopic creates a topic with the cluster's replication, unless it exists,
// and returns once its partitions have leaders. -1 partitions is the cluster's default.
func CreateTopic(ctx context.Context, client *kgo.Client, topic string, partitions int, settings map[string]string) error {
	configs := map[string]*string{}
	for name, value := range settings {
		configs[name] = &value
	}
	created, err := kadm.NewClient(client).CreateTopic(ctx, int32(partitions), -1, configs, topic)
	switch {
	case Denied(err):
		return fmt.Errorf("a right is missing: grant Create on topic %q: %w", topic, err)
	case err != nil && !errors.Is(err, kerr.TopicAlreadyExists):
		return fmt.Errorf("create topic %q: %w", topic, errors.Join(err, messageError(created.ErrMessage)))
	}
	return settle(ctx, func() error {
		if _, err := CheckTopic(ctx, client, topic); err != nil {
			return err
		}
		_, err := kafkalog.Spans(ctx, client, topic)
		return err
	})
}

func messageError(message string) error {
	if message == "" {
		return nil
	}
	return errors.New(message)
}

// CompareTopic checks one of the worker's own topics against what it would be
// created with. A fault loses jobs; a warning only hinders some.
func CompareTopic(topic string, have Settings, want map[string]string) (warnings []string, fault error) {
	policy, ok := have["cleanup.policy"]
	if ok && slices.ContainsFunc(strings.Split(policy.Value, ","), func(p string) bool { return strings.TrimSpace(p) != want["cleanup.policy"] }) {
		fault = fmt.Errorf("topic %q has cleanup.policy=%s, which would remove waiting jobs; set it to %s", topic, policy.Value, want["cleanup.policy"])
	}
	for _, name := range []string{"max.message.bytes", "delete.retention.ms"} {
		least, err := strconv.Atoi(want[name])
		if value := have.Int(name); err == nil && value > 0 && value < least {
			warnings = append(warnings, fmt.Sprintf("topic %q has %s=%d; raise it to %d", topic, name, value, least))
		}
	}
	return warnings, fault
}
