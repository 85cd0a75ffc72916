package admin

import (
	"cmp"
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
	"github.com/shareq-go/shareq/internal/topology"
)

// cappedMessageBytes is the most that some managed clusters allow.
const cappedMessageBytes = 8 << 20

const minInSync = "min.insync.replicas"

// costWithout says, for each setting that a topic can do without, what its absence costs.
var costWithout = map[string]string{
	"max.message.bytes":     "a job that does not fit it becomes a dead letter, or a letter without its payload",
	"segment.bytes":         "compaction comes later, so a new owner has more timers to read",
	"segment.ms":            "old records go later, so a new owner has more to read, and results stay longer",
	"min.compaction.lag.ms": "owners may have to read a partition again more often",
	"delete.retention.ms":   "if the cluster's default is shorter, a timer that has fired can come back after an outage",
	minInSync:               "the cluster's default applies, so a write may be confirmed that one broker can lose",
	"retention.ms":          "the cluster's default applies, and may remove records that are still needed",
	"retention.bytes":       "the cluster's default applies, and may remove records that are still needed",
}

// Created is what a topic was created with.
type Created struct {
	Settings map[string]string
	Warnings []string // about settings that the cluster refused
}

// replication is how many brokers keep a topic, and how many of them must have a write before
// it is confirmed. Zero stands for the cluster's default.
type replication struct {
	replicas, inSync int
}

// readReplication returns what a topic that takes over another's jobs needs, to keep them as safe.
// Clusters often default to one replica, and give more only to the topics that ask.
func readReplication(ctx context.Context, client *kgo.Client, topic string) (replication, error) {
	details, err := describeTopic(ctx, client, topic)
	if err != nil || len(details.Partitions) == 0 || len(details.Partitions[0].Replicas) == 1 {
		return replication{}, err
	}
	r := replication{replicas: len(details.Partitions[0].Replicas)}
	for _, p := range details.Partitions {
		r.replicas = min(r.replicas, len(p.Replicas)) // one that is being moved has more
	}
	settings, err := TopicSettings(ctx, client, topic)
	if settings[minInSync].Chosen {
		r.inSync = settings.Int(minInSync)
	}
	if Denied(err) {
		err = nil
	}
	return r, err
}

// CreateTopicFor creates one of a queue's topics, as well replicated as the queue is. It leaves out
// the optional settings that the cluster's policy refuses.
func CreateTopicFor(ctx context.Context, client *kgo.Client, queue string, of topology.Topic, partitions int) (Created, error) {
	var r replication
	if of.Name != queue {
		err := RideOut(ctx, func() (err error) {
			r, err = readReplication(ctx, client, queue)
			return err
		})
		if err != nil {
			return Created{}, MissingACL(fmt.Errorf("describe topic %q: %w", queue, err), "Describe", "topic", queue)
		}
	}
	topic, want, replicas := of.Name, maps.Clone(of.Settings), int16(cmp.Or(r.replicas, -1))
	if r.inSync > 1 {
		want[minInSync] = strconv.Itoa(r.inSync)
	}
	refusal := createTopic(ctx, client, topic, partitions, replicas, want)
	if !refusesSettings(refusal) {
		return Created{Settings: want}, refusal
	}
	// A refusal names its reason in the policy's own words, so each setting is put to it in turn.
	created := Created{Settings: maps.Clone(want)}
	maps.DeleteFunc(created.Settings, func(name, _ string) bool { return costWithout[name] != "" })
	allows := func(name, value string) bool {
		with := maps.Clone(created.Settings)
		with[name] = value
		answers, _ := kadm.NewClient(client).ValidateCreateTopics(ctx, int32(partitions), replicas, pointers(with), topic)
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
	err := createTopic(ctx, client, topic, partitions, replicas, created.Settings)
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
	return createTopic(ctx, client, topic, partitions, -1, settings)
}

func createTopic(ctx context.Context, client *kgo.Client, topic string, partitions int, replicas int16, settings map[string]string) error {
	created, err := kadm.NewClient(client).CreateTopic(ctx, int32(partitions), replicas, pointers(settings), topic)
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
