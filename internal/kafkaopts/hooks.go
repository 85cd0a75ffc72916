package kafkaopts

import (
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/shareq-go/shareq"
)

// NewMainClient returns the client that is made first and closed last. It stands for
// all of them to the user's hooks, which are mostly written for a single client:
// kprom registers its metrics for each new one, and panics the second time.
func (o Options) NewMainClient(more ...kgo.Opt) (client *kgo.Client, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = &shareq.RemedyError{
				Problem: fmt.Sprintf("a hook in KafkaOptions panicked on a new client: %v", cause),
				Remedy:  "if it is kprom's, give each producer, worker and inspector its own kprom.NewMetrics, with its own namespace or registry",
			}
		}
	}()
	return o.NewClient(append(slices.Clip(more), kgo.WithHooks(o.lifecycle))...)
}

// NewClient returns a client for general requests, which passes over the addresses that it cannot reach.
func (o Options) NewClient(more ...kgo.Opt) (*kgo.Client, error) {
	seeds := new(seedList)
	client, err := kgo.NewClient(slices.Concat(o.Shared, more, []kgo.Opt{kgo.WithHooks(seeds)})...)
	if err == nil {
		seeds.watch(client)
	}
	return client, err
}

// lifecycle is what must hear of only one client's beginning and end.
type lifecycle struct {
	hooks      []kgo.Hook
	mechanisms []sasl.Mechanism
}

func (l lifecycle) OnNewClient(client *kgo.Client) {
	for _, hook := range l.hooks {
		if hook, ok := hook.(kgo.HookNewClient); ok {
			hook.OnNewClient(client)
		}
	}
}

func (l lifecycle) OnClientClosed(client *kgo.Client) {
	for _, mechanism := range l.mechanisms {
		if mechanism, ok := mechanism.(sasl.ClosingMechanism); ok {
			mechanism.Close()
		}
	}
	for _, hook := range l.hooks {
		if hook, ok := hook.(kgo.HookClientClosed); ok {
			hook.OnClientClosed(client)
		}
	}
}

// withoutClose hides Close, as Kerberos has it. Otherwise the first client to close,
// early in a drain, would keep the others from logging in.
func withoutClose(mechanisms []sasl.Mechanism) []sasl.Mechanism {
	hidden := make([]sasl.Mechanism, len(mechanisms))
	for i, mechanism := range mechanisms {
		hidden[i] = struct{ sasl.Mechanism }{mechanism}
	}
	return hidden
}

// eventHooks returns the parts of the hooks that every client calls. Hooks on fetched
// records are left out, because workers decode those without kgo's consumer.
func eventHooks(hooks []kgo.Hook) []kgo.Hook {
	var parts []kgo.Hook
	var onRecords recordHooks
	for _, hook := range hooks {
		if h, ok := hook.(kgo.HookBrokerConnect); ok {
			parts = append(parts, struct{ kgo.HookBrokerConnect }{h})
		}
		if h, ok := hook.(kgo.HookBrokerDisconnect); ok {
			parts = append(parts, struct{ kgo.HookBrokerDisconnect }{h})
		}
		if h, ok := hook.(kgo.HookBrokerWrite); ok {
			parts = append(parts, struct{ kgo.HookBrokerWrite }{h})
		}
		if h, ok := hook.(kgo.HookBrokerRead); ok {
			parts = append(parts, struct{ kgo.HookBrokerRead }{h})
		}
		if h, ok := hook.(kgo.HookBrokerE2E); ok {
			parts = append(parts, struct{ kgo.HookBrokerE2E }{h})
		}
		if h, ok := hook.(kgo.HookBrokerThrottle); ok {
			parts = append(parts, struct{ kgo.HookBrokerThrottle }{h})
		}
		if h, ok := hook.(kgo.HookGroupManageError); ok {
			parts = append(parts, struct{ kgo.HookGroupManageError }{h})
		}
		if h, ok := hook.(kgo.HookProduceBatchWritten); ok {
			parts = append(parts, struct{ kgo.HookProduceBatchWritten }{h})
		}
		if h, ok := hook.(kgo.HookFetchBatchRead); ok {
			parts = append(parts, struct{ kgo.HookFetchBatchRead }{h})
		}
		switch hook.(type) {
		case kgo.HookProduceRecordBuffered, kgo.HookProduceRecordPartitioned, kgo.HookProduceRecordUnbuffered:
			onRecords = append(onRecords, hook)
		}
	}
	if len(onRecords) > 0 {
		parts = append(parts, onRecords)
	}
	return parts
}

// recordHooks shows hooks a copy of each record that shareq writes, so that a job
// comes back as it was enqueued. kotel would put a new trace in each retry's headers.
type recordHooks []kgo.Hook

type copyKey struct{}

func (hooks recordHooks) OnProduceRecordBuffered(record *kgo.Record) {
	shown := *record
	shown.Headers = slices.Clone(record.Headers)
	record.Context = context.WithValue(record.Context, copyKey{}, &shown)
	for _, hook := range hooks {
		if hook, ok := hook.(kgo.HookProduceRecordBuffered); ok {
			hook.OnProduceRecordBuffered(&shown)
		}
	}
}

func (hooks recordHooks) OnProduceRecordPartitioned(record *kgo.Record, broker int32) {
	shown := copyOf(record)
	for _, hook := range hooks {
		if hook, ok := hook.(kgo.HookProduceRecordPartitioned); ok {
			hook.OnProduceRecordPartitioned(shown, broker)
		}
	}
}

func (hooks recordHooks) OnProduceRecordUnbuffered(record *kgo.Record, err error) {
	shown := copyOf(record)
	for _, hook := range hooks {
		if hook, ok := hook.(kgo.HookProduceRecordUnbuffered); ok {
			hook.OnProduceRecordUnbuffered(shown, err)
		}
	}
}

// copyOf returns the copy that the hooks know, with what kgo has since learned of the record.
func copyOf(record *kgo.Record) *kgo.Record {
	shown := record.Context.Value(copyKey{}).(*kgo.Record)
	headers, ctx := shown.Headers, shown.Context
	*shown = *record
	shown.Headers, shown.Context = headers, ctx
	return shown
}
