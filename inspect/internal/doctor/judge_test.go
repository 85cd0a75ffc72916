package doctor

import (
	"maps"
	"strings"

	"testing"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/topology"
)

func TestJudge(t *testing.T) {
	with := func(good map[string]string, bad string) admin.Settings {
		values, settings := maps.Clone(good), admin.Settings{}
		if name, value, ok := strings.Cut(bad, "="); ok {
			values[name] = value
		}
		for name, value := range values {
			settings[name] = admin.Setting{Value: value}
		}
		return settings
	}
	group := func(bad string) []flaw {
		settings := with(map[string]string{topology.OffsetReset: "EARLIEST", topology.Isolation: "read_committed"}, bad)
		return judgeGroup(settings, admin.Limits{Deliveries: settings.Int(topology.DeliveryLimit), Window: settings.Int(topology.Window)})
	}
	topic := func(topic topology.Topic, replicas int) func(string) []flaw {
		return func(bad string) []flaw { return judgeTopic(topic, with(topic.Settings, bad), replicas) }
	}
	own := topology.For("q", "").WorkerTopics()
	retry, timers := own[0], own[1]
	for _, test := range []struct {
		judge   func(string) []flaw
		setting string
		want    Severity
	}{
		{group, "", OK},
		{group, topology.Renewal + "=false", Fault},
		{group, topology.OffsetReset + "=by_duration:PT1H", Warning},
		{group, topology.DeliveryLimit + "=2", Warning},
		{group, topology.DeliveryLimit + "=5", OK},
		{group, topology.Window + "=100", Warning},
		{topic(retry, 3), "cleanup.policy=compact,delete", Fault},
		{topic(retry, 3), "retention.ms=0", Warning},
		{topic(retry, 3), "retention.ms=604800000", OK},
		{topic(retry, 3), "retention.ms=-1", OK},
		{topic(retry, 3), "retention.bytes=1000000", Warning},
		{topic(retry, 3), "max.message.bytes=1048588", Warning},
		{topic(retry, 3), "min.insync.replicas=1", Warning},
		{topic(retry, 1), "min.insync.replicas=1", OK},
		{topic(retry, 3), "unclean.leader.election.enable=true", Warning},
		{topic(topology.Ledger("q.dlq"), 3), "retention.ms=604800000", Warning},
		{topic(timers, 3), "retention.ms=1", OK},
		{topic(timers, 3), "delete.retention.ms=0", Warning},
	} {
		flaws := test.judge(test.setting)
		if test.want == OK && len(flaws) > 0 || test.want != OK && (len(flaws) != 1 || flaws[0].severity != test.want || !strings.HasPrefix(flaws[0].detail, test.setting)) {
			t.Errorf("%s gives %+v, want %s", test.setting, flaws, test.want)
		}
	}
}
