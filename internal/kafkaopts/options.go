// Package kafkaopts makes a user's kgo options safe for the clients that shareq builds.
//
// Users give a worker or an inspector the options that their own producers and
// consumers have. Those that say how to reach the cluster are kept. Those that say
// how to produce, consume or join a group are not, because no job is safe unless
// shareq decides that.
package kafkaopts

import (
	"context"
	"reflect"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
	"github.com/twmb/franz-go/pkg/sasl"
)

const (
	// minWireBytes is kgo's default. A response over the limit ends its connection,
	// and so uses up a delivery of each job in it.
	minWireBytes = 100 << 20

	// maxMetadataMinAge is how long a new leader may go unnoticed. kgo's default is five seconds.
	maxMetadataMinAge = 250 * time.Millisecond

	renewalVersion = 2 // of ShareFetch and ShareAcknowledge
)

// notable names the options whose loss a user would notice, unlike that of tuning.
var notable = []string{
	"AllowAutoTopicCreation", "BrokerMaxReadBytes", "BrokerMaxWriteBytes", "MaxVersions", "MinVersions", "WithContext",
	"DefaultProduceTopicAlways", "DisableIdempotentWrite", "ManualFlushing", "StopProducerOnDataLossDetected", "TransactionalID",
	"ConsumePartitions", "ConsumeTopics", "ConsumerGroup", "InstanceID", "ShareGroup",
}

// Options configures the clients of one worker or inspector.
type Options struct {
	// Shared goes to every client. The first must come from [Options.NewMainClient].
	Shared []kgo.Opt

	// Overridden names the notable options that were given and do not apply.
	Overridden []string

	lifecycle lifecycle
}

// Adapt returns the options that apply, or an error if kgo refuses the given ones or they lack a login that is required.
func Adapt(opts ...kgo.Opt) (Options, error) {
	opts = slices.Concat([]kgo.Opt{kgo.MetadataMinAge(maxMetadataMinAge)}, opts, []kgo.Opt{kgo.RequiredAcks(kgo.AllISRAcks())})
	given, err := read(opts...)
	if err != nil {
		return Options{}, err
	}
	security, err := meetNeeds(opts, given)
	if err != nil {
		return Options{}, err
	}
	hooks, mechanisms := hooksOf(given), value[[]sasl.Mechanism](given, "SASL")
	// The decompressor that kgo picks would bring the pools back.
	unpooled, err := read(slices.DeleteFunc(slices.Clone(opts), addsPools)...)
	if err != nil {
		return Options{}, err
	}
	o := Options{
		Shared: slices.Concat(slices.DeleteFunc(opts, isDropped), codecs(unpooled), bounds(given), logger(given), security, []kgo.Opt{
			kgo.ProducerOnDataLossDetected(value[func(string, int32)](given, "ProducerOnDataLossDetected")),
			kgo.WithHooks(eventHooks(hooks)...),
			kgo.SASL(withoutClose(mechanisms)...),
		}),
		lifecycle: lifecycle{hooks, mechanisms},
	}
	adapted, err := read(o.Shared...)
	if err != nil {
		return Options{}, err
	}
	for _, name := range notable {
		if !reflect.DeepEqual(given.OptValues(name), adapted.OptValues(name)) {
			o.Overridden = append(o.Overridden, name)
		}
	}
	return o, nil
}

// isDropped reports an option that is unwanted or is added back in another form,
// and that no later option could undo.
func isDropped(opt kgo.Opt) bool {
	switch opt.(type) {
	case kgo.ProducerOpt, kgo.ConsumerOpt, kgo.GroupOpt:
		return true
	}
	alone, err := read(opt)
	if err != nil { // a limit that is valid only along with another
		return false
	}
	return addsPools(opt) ||
		value[bool](alone, "AllowAutoTopicCreation") || // a timers topic made that way is not compacted, so timers would expire
		len(hooksOf(alone)) > 0 ||
		len(value[[]sasl.Mechanism](alone, "SASL")) > 0 ||
		!allowsRenewal(alone)
}

// addsPools finds kgo.WithPools. shareq would take memory from a pool and never give it back.
func addsPools(opt kgo.Opt) bool {
	alone, err := read(opt)
	return err == nil && len(value[[]kgo.Pool](alone, "WithPools")) > 0
}

// allowsRenewal reports whether kgo.MaxVersions leaves the requests that keep a slow job's lock.
func allowsRenewal(c *kgo.Client) bool {
	versions := value[*kversion.Versions](c, "MaxVersions")
	if versions == nil {
		return true
	}
	fetch, _ := versions.LookupMaxKeyVersion(kmsg.ShareFetch.Int16())
	acknowledge, _ := versions.LookupMaxKeyVersion(kmsg.ShareAcknowledge.Int16())
	return min(fetch, acknowledge) >= renewalVersion
}

// codecs returns the user's choice of compression.
func codecs(given *kgo.Client) []kgo.Opt {
	compressor := value[kgo.Compressor](given, "WithCompressor")
	if compressor != nil {
		compressor = largeOnly{compressor}
	}
	return []kgo.Opt{
		kgo.ProducerBatchCompression(), // the compressor stands for the list, which each new client would write to
		kgo.WithCompressor(compressor),
		kgo.WithDecompressor(value[kgo.Decompressor](given, "WithDecompressor")),
	}
}

// bounds overrides the connection options whose values would stop a worker.
func bounds(given *kgo.Client) []kgo.Opt {
	ctx := value[context.Context](given, "WithContext")
	if ctx != nil && ctx.Done() != nil {
		ctx = context.WithoutCancel(ctx) // it tends to be the one that starts the drain
	}
	return []kgo.Opt{
		kgo.WithContext(ctx),
		kgo.MinVersions(nil), // it would refuse single requests long after the start
		kgo.BrokerMaxReadBytes(max(value[int32](given, "BrokerMaxReadBytes"), minWireBytes)),
		kgo.BrokerMaxWriteBytes(max(value[int32](given, "BrokerMaxWriteBytes"), minWireBytes)),
		kgo.MetadataMinAge(min(value[time.Duration](given, "MetadataMinAge"), maxMetadataMinAge)),
		kgo.MetadataMaxAge(max(value[time.Duration](given, "MetadataMaxAge"), maxMetadataMinAge)),
	}
}
