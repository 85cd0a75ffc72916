package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/kafkalog"
)

// cappedMessageBytes is the most that some managed clusters allow.
const cappedMessageBytes = 8 << 20

// costWithout says, for each setting that a topic can do without, what its absence costs.
var costWithout = map[string]string{
	"max.message.bytes":     "a job that does not fit it becomes a dead letter, or a letter without its payload",
	"segment.bytes":         "compaction comes later, so a new owner has more timers to read",
	"segment.ms":            "compaction comes later, so a new owner has more timers to read",
	"min.compaction.lag.ms": "owners may have to read a partition again more often",
	"delete.retention.ms":   "if the cluster's default is shorter, a timer that has fired can come back after an outage",
	"retention.ms":          "the cluster's default applies, and may remove records that are still needed",
	"retention.bytes":       "the cluster's default applies, and may remove records that are still needed",
}

// Created is what a topic was created with.
type Created struct {
	Settings map[string]string
	Warnings []string // about settings that the cluster refused
}

// CreateTopicAsAllowed is [CreateTopic], less the optional settings that the cluster's policy refuses.
func CreateTopicAsAllowed(ctx context.Context, client *kgo.Client, topic string, partitions int, want map[string]string) (Created, error) {
	refusal := CreateTopic(ctx, client, topic, partitions, want)
	if !refusesSettings(refusal) {
		return Created{Settings: want}, refusal
	}
	// A refusal names its reason in the policy's own words, so each setting is put to it in turn.
	created := Created{Settings: maps.Clone(want)}
	maps.DeleteFunc(created.Settings, func(name, _ string) bool { return costWithout[name] != "" })
	allows := func(name, value string) bool {
		with := maps.Clone(created.Settings)
		with[name] = value
		answers, _ := kadm.NewClient(client).ValidateCreateTopics(ctx, int32(partitions), -1, pointers(with), topic)
		if refusesSettings(answers[topic].Err) { // any other trouble shows at the creation
			return false
		}
		created.Settings = with
		return true
	}
	// A policy may also demand a setting, and refuse every other until it has that one.
	refused := slices.DeleteFunc(slices.Sorted(maps.Keys(want)), func(name string) bool { return costWithout[name] == "" })
	for range 2 {
		refused = slices.DeleteFunc(refused, func(name string) bool { return allows(name, want[name]) })
	}
	for _, name := range refused {
		instead := "the cluster's default"
		if capped := strconv.Itoa(cappedMessageBytes); name == "max.message.bytes" && allows(name, capped) {
			instead = capped
		}
		created.Warnings = append(created.Warnings, fmt.Sprintf("the cluster refuses %s=%s, so topic %q has %s: %s", name, want[name], topic, instead, costWithout[name]))
	}
	err := CreateTopic(ctx, client, topic, partitions, created.Settings)
	if refusesSettings(err) {
		return Created{}, Remedy(err, err.Error(), fmt.Sprintf("create it yourself as the cluster's policy demands, with cleanup.policy=%s", want["cleanup.policy"]))
	}
	return created, err
}

func refusesSettings(err error) bool {
	return errors.Is(err, kerr.PolicyViolation) || errors.Is(err, kerr.InvalidConfig)
}

// CreateTopic creates a topic with the cluster's replication, unless it exists,
// and returns once its partitions have leaders. -1 partitions is the cluster's default.
func CreateTopic(ctx context.Context, client *kgo.Client, topic string, partitions int, settings map[string]string) error {
	created, err := kadm.NewClient(client).CreateTopic(ctx, int32(partitions), -1, pointers(settings), topic)
	switch {
	case Denied(err):
		return MissingACL(err, "Create", "topic", topic)
	case errors.Is(err, kerr.TopicAlreadyExists):
	case err != nil && created.ErrMessage != "":
		return fmt.Errorf("create topic %q: %w (%s)", topic, err, created.ErrMessage)
	case err != nil:
		return fmt.Errorf("create topic %q: %w", topic, err)
	}
	return settle(ctx, func() error {
		if _, err := CheckTopic(ctx, client, topic); err != nil {
			return err
		}
		_, err := kafkalog.Spans(ctx, client, topic)
		return err
	})
}

func pointers(settings map[string]string) map[string]*string {
	configs := map[string]*string{}
	for name, value := range settings {
		configs[name] = &value
	}
	return configs
}
