package inspect

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

func TestAnInspectorWaitsForANewTopicOrCoordinator(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(queue string) kfake.Fault{
		"queue": func(queue string) kfake.Fault { return kfake.Fault{Topic: queue, Err: kerr.UnknownTopicOrPartition} },
		"queue's leader": func(queue string) kfake.Fault {
			return kfake.Fault{Keys: []kmsg.Key{kmsg.ListOffsets}, Topic: queue, Err: kerr.UnknownTopicOrPartition}
		},
		"coordinator": func(string) kfake.Fault {
			return kfake.Fault{Keys: []kmsg.Key{kmsg.FindCoordinator}, Err: kerr.CoordinatorNotAvailable}
		},
	} {
		for call, ask := range map[string]func(*rig){
			"Stats": func(r *rig) { r.stats() },
			"Diagnose": func(r *rig) {
				if troubles := r.troubles(); len(troubles) > 0 {
					r.t.Errorf("found %+v", troubles)
				}
			},
		} {
			t.Run(call+" for the "+name, func(t *testing.T) {
				t.Parallel()
				kafka := kafkatest.StartFake(t)
				queue := newRig(t, kafka, Config{}).setUp(1).queue.Names.Queue
				met := kafka.FailAtFirst(time.Second, fault(queue))
				ask(newRig(t, kafka, Config{Queue: queue}))
				if met.Hits() == 0 {
					t.Error("the inspector did not meet the fault")
				}
			})
		}
	}
}

func TestSetupDoesWithoutTheSettingsThatTheClusterRefuses(t *testing.T) {
	t.Parallel()
	r := newRig(t, kafkatest.StartFake(t), Config{})
	r.kafka.RefuseTopics(func(settings map[string]string) bool {
		size, _ := strconv.Atoi(settings["max.message.bytes"])
		lacksRetention := settings["cleanup.policy"] == "delete" && settings["retention.ms"] == ""
		return settings["segment.bytes"] != "" || size > 8<<20 || lacksRetention
	})
	steps, err := r.Setup(t.Context(), SetupOptions{})
	must(t, err)
	for _, topic := range r.queue.Names.Topics() {
		want, refused := maps.Clone(topic.Settings), 0
		if want["max.message.bytes"] != "" {
			want["max.message.bytes"] = strconv.Itoa(8 << 20)
			refused++
		}
		if want["segment.bytes"] != "" {
			delete(want, "segment.bytes")
			refused++
		}
		have, err := admin.TopicSettings(t.Context(), r.queue.Client, topic.Name)
		must(t, err)
		maps.DeleteFunc(have, func(_ string, s admin.Setting) bool { return !s.Chosen })
		step := steps[slices.IndexFunc(steps, func(s SetupStep) bool { return s.Name == topic.Name })]
		if !maps.EqualFunc(have, want, func(s admin.Setting, value string) bool { return s.Value == value }) || !maps.Equal(step.Settings, want) || len(step.Warnings) != refused {
			t.Errorf("%s has %v and the step is %+v; want %v and %d warnings", topic.Name, have, step, want, refused)
		}
	}
}

func TestSetupNeverDoesWithoutCompaction(t *testing.T) {
	t.Parallel()
	r := newRig(t, kafkatest.StartFake(t), Config{})
	r.kafka.RefuseTopics(func(settings map[string]string) bool { return settings["cleanup.policy"] == "compact" })
	if _, err := r.Setup(t.Context(), SetupOptions{}); err == nil || !strings.Contains(err.Error(), "create it yourself") {
		t.Errorf("Setup returned %v", err)
	}
}
