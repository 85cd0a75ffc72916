package doctor

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"strconv"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/topology"
)

// minRetention lets jobs outlast a weekend without workers.
const minRetention = 3 * 24 * time.Hour

// flaw is a setting that can lose or stall jobs, and the value that it should have.
type flaw struct {
	severity      Severity
	harm, detail  string
	setting, want string
}

func (f flaw) remedy() string { return "set " + f.setting + "=" + f.want }

// judge gathers the flaws in one resource's settings.
type judge struct {
	settings admin.Settings
	flaws    []flaw
}

func (j *judge) is(setting, value string) bool {
	return strings.EqualFold(j.settings[setting].Value, value)
}

func (j *judge) flag(flawed bool, severity Severity, harm, setting, effect, want string) {
	if flawed {
		value := "(default)"
		if known, ok := j.settings[setting]; ok {
			value = cmp.Or(known.Value, "(empty)")
		}
		detail := fmt.Sprintf("%s=%s %s", setting, value, effect)
		j.flaws = append(j.flaws, flaw{severity: severity, harm: harm, detail: detail, setting: setting, want: want})
	}
}

// flagLateRemoval finds what keeps the results in a status topic for much longer than its retention.
func (j *judge) flagLateRemoval(want map[string]string) {
	const late = "keeps results for much longer than retention.ms"
	j.flag(j.settings.Compacts() || j.settings.KeepsAll(), Warning, harmKept, "cleanup.policy", late, want["cleanup.policy"])
	segment := time.Duration(j.settings.Int("segment.ms")) * time.Millisecond
	retention := j.settings.Retention()
	j.flag(retention > 0 && segment > max(retention/2, time.Hour), Warning, harmKept, "segment.ms", late, want["segment.ms"])
}

func judgeGroup(settings admin.Settings, limits admin.Limits) []flaw {
	j := judge{settings: settings}
	j.flag(j.is(topology.Renewal, "false"), Fault, harmUnusable, topology.Renewal, "would run slow jobs twice, so workers do not start", "true")
	j.flag(!j.is(topology.OffsetReset, "earliest"), Warning, harmLoss, topology.OffsetReset, "skips the first jobs of a partition that the group has no start in", "earliest")
	j.flag(!j.is(topology.Isolation, "read_committed"), Warning, harmRepeat, topology.Isolation, "runs the jobs of aborted transactions", "read_committed")
	j.flag(limits.Deliveries > 0 && limits.Deliveries < 4, Warning, harmLoss, topology.DeliveryLimit, "lets a few crashes in a row archive a job unseen", "5")
	j.flag(limits.Window > 0 && limits.Window < 1000, Warning, harmDelay, topology.Window, "lets one slow job hold up its partition early", "2000")
	return j.flaws
}

func judgeTopic(topic topology.Topic, settings admin.Settings, replicas int) []flaw {
	j := judge{settings: settings}
	want := topic.Settings
	_, wrongPolicy := admin.CompareTopic(topic, settings)
	j.flag(wrongPolicy != nil, Fault, harmLoss, "cleanup.policy", "removes "+topic.Holds, want["cleanup.policy"])

	keepsAll := settings.KeepsAll()
	if topic.Kind == topology.StatusTopic {
		j.flagLateRemoval(want)
	}
	ended, revived := "every timer that has fired, and each new owner", "timers that have fired or were cancelled"
	switch topic.Kind {
	case topology.ControlTopic:
		ended, revived = "every cancellation that has expired, and each new worker", "pauses that have ended"
	case topology.GatesTopic:
		ended, revived = "every job that has passed a gate, and each new owner", "jobs that have passed their gates"
	}
	j.flag(keepsAll && want["cleanup.policy"] == "compact", Warning, harmKept, "cleanup.policy", "keeps "+ended+" reads them all", "compact")
	if want["cleanup.policy"] == "delete" && !keepsAll {
		retention := time.Duration(settings.Int("retention.ms")) * time.Millisecond
		tooShort := retention > 0 && (retention < minRetention || want["retention.ms"] == "-1") || j.is("retention.ms", "0")
		tooShort = tooShort && topic.Kind != topology.StatusTopic // for which workers know what their tasks ask
		j.flag(tooShort, Warning, harmLoss, "retention.ms", "removes its "+topic.Holds+" after "+retention.String(), want["retention.ms"])
		j.flag(settings.Int("retention.bytes") > 0, Warning, harmLoss, "retention.bytes", "removes its oldest "+topic.Holds+" when it grows", "-1")
		j.flag(j.is("retention.bytes", "0"), Warning, harmLoss, "retention.bytes", "removes its "+topic.Holds+" as soon as their segment is closed", "-1")
	}
	below := func(setting string) bool {
		least, err := strconv.Atoi(want[setting])
		_, known := settings[setting]
		return err == nil && known && settings.Int(setting) < least
	}
	j.flag(below("max.message.bytes"), Warning, harmLoss, "max.message.bytes", "has no room for the largest job", want["max.message.bytes"])
	j.flag(below("delete.retention.ms"), Warning, harmRepeat, "delete.retention.ms", "is less than a day: a broker that is down for longer can bring back "+revived, want["delete.retention.ms"])
	j.flag(replicas >= 3 && j.is("min.insync.replicas", "1"), Warning, harmLoss, "min.insync.replicas", "confirms writes that one broker can lose", "2")
	j.flag(j.is("unclean.leader.election.enable", "true"), Warning, harmLoss, "unclean.leader.election.enable", "can drop confirmed writes", "false")
	return j.flaws
}
