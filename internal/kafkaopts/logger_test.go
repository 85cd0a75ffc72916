package kafkaopts

import (
	"slices"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/kafkatest"
)

type keptLines struct {
	mu    sync.Mutex
	lines []string
}

func (*keptLines) Level() kgo.LogLevel { return kgo.LogLevelInfo }

func (k *keptLines) Log(_ kgo.LogLevel, message string, _ ...any) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.lines = append(k.lines, message)
}

func TestTheUsersLoggerGetsAllButTheFlushes(t *testing.T) {
	var log keptLines
	o, err := Adapt(kgo.WithLogger(&log))
	kafkatest.Must(t, err)
	client, err := kgo.NewClient(o.Shared...)
	kafkatest.Must(t, err)
	kafkatest.Must(t, client.Flush(t.Context()))
	value[kgo.Logger](client, "WithLogger").Log(kgo.LogLevelInfo, "other")
	client.Close()
	if !slices.Equal(log.lines, []string{"other"}) {
		t.Errorf("it got %q", log.lines)
	}
}
