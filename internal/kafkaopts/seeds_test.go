package kafkaopts

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/kafkatest"
)

func TestAnAddressThatFailedIsTriedAgainOnceTheOthersHaveFailed(t *testing.T) {
	port := kafkatest.FreePorts(t, 2)
	start := func(port int) *kfake.Cluster {
		broker, err := kfake.NewCluster(kfake.Ports(port))
		kafkatest.Must(t, err)
		t.Cleanup(broker.Close)
		return broker
	}
	noBackoff := kgo.RetryBackoffFn(func(int) time.Duration { return 0 })
	first, second := start(port), start(port+1)
	opts, err := Brokers{Addresses: append(first.ListenAddrs(), second.ListenAddrs()...)}.Adapt(noBackoff)
	kafkatest.Must(t, err)
	first.Close()
	client, err := opts.NewMainClient()
	kafkatest.Must(t, err)
	defer client.Close()
	answers := func() bool {
		_, err := kmsg.NewPtrMetadataRequest().RequestWith(t.Context(), client)
		return err == nil
	}
	kafkatest.Must(t, Ping(t.Context(), client)) // any other request begins at an address that kgo picks at random
	kafkatest.Eventually(t, "the first address is dropped", func() bool { return answers() && len(client.SeedBrokers()) == 1 })
	second.Close()
	start(port)
	kafkatest.Eventually(t, "the first address is used again", answers)
}
