package web

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

func TestAPageCatchesUpWithAChangeWhoseFiguresCameTooLate(t *testing.T) {
	hook := &writeHook{}
	r := newRig(t, func(c *Config) { c.KafkaOptions = []kgo.Opt{kgo.WithHooks(hook)} })
	r.await(r.link("new"), `id="pause-queue"`)
	asksAgain := func() bool { return r.get(r.link("new")).shows(`data-every="1"`) }
	if asksAgain() {
		t.Error("a page with current figures asks every second")
	}
	hook.held.Lock()
	release := sync.OnceFunc(hook.held.Unlock)
	defer release()
	must(t, r.inspector.Pause(t.Context(), inspect.Match{All: true}))
	ended, end := context.WithCancel(t.Context())
	end()
	go r.handler.queues.all()[0].resample(ended)
	kafkatest.Eventually(t, "the page asks again", asksAgain)
	release()
	if r.await(r.link("new"), "Resume"); asksAgain() {
		t.Error("a page that shows the change asks every second")
	}
}

// writeHook keeps the handler's requests to Kafka from their answers while it is held.
type writeHook struct{ held sync.RWMutex }

func (h *writeHook) OnBrokerWrite(kgo.BrokerMetadata, int16, int, time.Duration, time.Duration, error) {
	h.held.RLock()
	defer h.held.RUnlock()
}
