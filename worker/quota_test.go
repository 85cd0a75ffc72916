package worker_test

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/kafkatest"
)

func TestARequestQuotaIsNamedInTheRemedy(t *testing.T) {
	if !kafkatest.Real() {
		t.Skip("the embedded broker has no quotas")
	}
	t.Parallel()
	r := newRig(t, 1)
	r.cfg.DisableTimers = true
	r.cfg.KafkaOptions = []kgo.Opt{kgo.ClientID(r.cfg.Queue)}
	w := r.start(stepMux(new(journal).succeed))
	w.awaitReady()

	setQuota := func(op kadm.AlterClientQuotaOp) {
		op.Key = "request_percentage"
		entry := kadm.AlterClientQuotaEntry{Entity: kadm.ClientQuotaEntity{{Type: "client-id", Name: &r.cfg.Queue}}, Ops: []kadm.AlterClientQuotaOp{op}}
		results, err := r.Admin.AlterClientQuotas(t.Context(), []kadm.AlterClientQuotaEntry{entry})
		kafkatest.Must(t, err)
		kafkatest.Must(t, results[0].Err)
	}
	setQuota(kadm.AlterClientQuotaOp{Value: 0.0001})
	defer setQuota(kadm.AlterClientQuotaOp{Remove: true})
	var answer string
	kafkatest.Eventually(t, "readiness speaks of a quota", func() bool {
		answer = askProbe(w.Readiness())
		return strings.Contains(answer, "quota")
	})
	mustContain(t, answer, "request_percentage")
}
