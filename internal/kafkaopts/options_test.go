package kafkaopts

import (
	"context"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"go.uber.org/goleak"

	"github.com/shareq-go/shareq/internal/kafkatest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func adapted(t *testing.T, opts ...kgo.Opt) (Options, *kgo.Client) {
	t.Helper()
	o, err := Adapt(opts...)
	kafkatest.Must(t, err)
	client, err := read(o.Shared...)
	kafkatest.Must(t, err)
	return o, client
}

// Producer, consumer and group options are dropped by their type. Any other option or
// hook that a new franz-go brings must be looked at: Adapt would keep the one and drop the other.
func TestEveryGeneralOptionAndHookHasBeenJudged(t *testing.T) {
	judged := strings.Fields(`AllowAutoTopicCreation AlwaysRetryEOF BrokerMaxReadBytes BrokerMaxWriteBytes ClientID
		ConcurrentTransactionsBackoff ConnIdleTimeout ConsiderMissingTopicDeletedAfter DialTLS DialTLSConfig DialTimeout Dialer
		DisableClientMetrics MaxDecompressBatchBytes MaxVersions MetadataMaxAge MetadataMinAge MinVersions OnRebootstrapRequired
		RequestRetries RequestTimeoutOverhead RetryBackoffFn RetryTimeout RetryTimeoutFn SASL SeedBrokers SoftwareNameAndVersion
		UserMetricsFn WithContext WithHooks WithLogger WithPools

		Hook HookBrokerConnect HookBrokerDisconnect HookBrokerE2E HookBrokerRead HookBrokerThrottle HookBrokerWrite HookClientClosed
		HookFetchBatchRead HookFetchRecordBuffered HookFetchRecordUnbuffered HookGroupManageError HookNewClient HookPollStart
		HookProduceBatchWritten HookProduceRecordBuffered HookProduceRecordPartitioned HookProduceRecordUnbuffered`)
	dir, err := exec.CommandContext(t.Context(), "go", "list", "-f", "{{.Dir}}", "github.com/twmb/franz-go/pkg/kgo").Output()
	kafkatest.Must(t, err)
	var found []string
	for _, name := range []string{"config.go", "hooks.go"} {
		file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(strings.TrimSpace(string(dir)), name), nil, 0)
		kafkatest.Must(t, err)
		for node := range ast.Preorder(file) {
			switch node := node.(type) {
			case *ast.FuncDecl:
				if results := node.Type.Results; results != nil && types.ExprString(results.List[0].Type) == "Opt" {
					found = append(found, node.Name.Name)
				}
			case *ast.TypeSpec:
				if strings.HasPrefix(node.Name.Name, "Hook") {
					found = append(found, node.Name.Name)
				}
			}
		}
	}
	if diff := cmp.Diff(slices.Sorted(slices.Values(judged)), slices.Sorted(slices.Values(found))); diff != "" {
		t.Errorf("-judged +in franz-go:\n%s", diff)
	}
}

type bytePool struct{}

func (bytePool) GetDecompressBytes([]byte, kgo.CompressionCodecType) []byte {
	panic("the pool was used")
}
func (bytePool) PutDecompressBytes([]byte) {}

func TestWhatWouldStopAWorkerIsUndone(t *testing.T) {
	ended, end := context.WithCancel(t.Context())
	end()
	_, plain := adapted(t)
	var named []string
	for name, opts := range map[string][]kgo.Opt{
		"AllowAutoTopicCreation":         {kgo.AllowAutoTopicCreation()},
		"BrokerMaxReadBytes":             {kgo.BrokerMaxReadBytes(1 << 20), kgo.FetchMaxBytes(1 << 20)},
		"BrokerMaxWriteBytes":            {kgo.BrokerMaxWriteBytes(2 << 20)},
		"MaxVersions":                    {kgo.MaxVersions(kversion.V4_1_0())},
		"MinVersions":                    {kgo.MinVersions(kversion.Stable())},
		"MetadataMinAge":                 {kgo.MetadataMinAge(time.Minute)},
		"WithPools":                      {kgo.WithPools(bytePool{})},
		"DefaultProduceTopicAlways":      {kgo.DefaultProduceTopic("other"), kgo.DefaultProduceTopicAlways()},
		"DisableIdempotentWrite":         {kgo.DisableIdempotentWrite(), kgo.MaxProduceRequestsInflightPerBroker(5)},
		"RequiredAcks":                   {kgo.DisableIdempotentWrite(), kgo.RequiredAcks(kgo.NoAck())},
		"RecordRetries":                  {kgo.RecordRetries(1)},
		"ManualFlushing":                 {kgo.ManualFlushing()},
		"StreamingCompression":           {kgo.StreamingCompression()},
		"StopProducerOnDataLossDetected": {kgo.StopProducerOnDataLossDetected()},
		"TransactionalID":                {kgo.TransactionalID("app")},
		"ConsumePartitions":              {kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{"other": {0: kgo.NewOffset()}})},
		"ConsumeTopics":                  {kgo.ConsumeTopics("other")},
		"ConsumeRegex":                   {kgo.ConsumeRegex()},
		"ConsumerGroup":                  {kgo.ConsumerGroup("app")},
		"BlockRebalanceOnPoll":           {kgo.BlockRebalanceOnPoll()},
		"InstanceID":                     {kgo.InstanceID("app")},
		"ShareGroup":                     {kgo.ShareGroup("app")},
	} {
		o, client := adapted(t, opts...)
		if got, want := client.OptValues(name), plain.OptValues(name); want == nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s is %v, want %v", name, got, want)
		}
		named = append(named, o.Overridden...)
	}
	o, client := adapted(t, kgo.WithContext(ended))
	if err := client.Context().Err(); err != nil {
		t.Errorf("the client's context has ended: %v", err)
	}
	named = append(named, o.Overridden...)
	if diff := cmp.Diff(slices.Sorted(slices.Values(notable)), slices.Compact(slices.Sorted(slices.Values(named)))); diff != "" {
		t.Errorf("-notable +named:\n%s", diff)
	}
}

func TestTheConnectionAndCompressionAreKept(t *testing.T) {
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.Produce.Int16(), 11)
	opts := []kgo.Opt{
		kgo.ClientID("app"), kgo.DialTLS(), kgo.DialTimeout(time.Second), kgo.MaxVersions(versions), kgo.BrokerMaxReadBytes(1 << 30),
		kgo.MetadataMinAge(20 * time.Millisecond), kgo.MetadataMaxAge(time.Second), kgo.WithContext(context.Background()),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.WithPools(bytePool{}),
	}
	given, err := read(opts...)
	kafkatest.Must(t, err)
	o, client := adapted(t, opts...)
	for _, name := range strings.Fields("ClientID DialTLS DialTimeout MaxVersions BrokerMaxReadBytes MetadataMinAge MetadataMaxAge WithCompressor") {
		if got, want := client.OptValues(name), given.OptValues(name); want == nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s is %v, want %v", name, got, want)
		}
	}
	if len(o.Overridden) > 0 {
		t.Errorf("overridden: %v", o.Overridden)
	}
	text, err := value[kgo.Decompressor](client, "WithDecompressor").Decompress([]byte("\x01\x00x"), kgo.CodecSnappy)
	if err != nil || string(text) != "x" {
		t.Errorf("decompressed %q, with the error %v", text, err)
	}
}

// journal is a hook and a SASL mechanism that notes each beginning and end.
type journal struct {
	sasl.Mechanism
	events []string
}

func (j *journal) OnNewClient(*kgo.Client)    { j.events = append(j.events, "new") }
func (j *journal) Close()                     { j.events = append(j.events, "logged out") }
func (j *journal) OnClientClosed(*kgo.Client) { j.events = append(j.events, "closed") }

func TestOnlyTheMainClientBeginsAndEndsHooksAndLogins(t *testing.T) {
	j := &journal{Mechanism: plain.Auth{}.AsMechanism()}
	o, _ := adapted(t, kgo.WithHooks(j), kgo.SASL(j), kgo.DisableClientMetrics())
	main, err := o.NewMainClient()
	kafkatest.Must(t, err)
	other, err := kgo.NewClient(o.Shared...)
	kafkatest.Must(t, err)
	other.Close()
	j.events = append(j.events, "the other is closed")
	main.Close()
	if diff := cmp.Diff([]string{"new", "the other is closed", "logged out", "closed"}, j.events); diff != "" {
		t.Error(diff)
	}
}
