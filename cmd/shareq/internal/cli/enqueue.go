package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/display"
	"github.com/shareq-go/shareq/internal/kafkaopts"
	"github.com/shareq-go/shareq/internal/wire"
)

const (
	sendTimeout     = 30 * time.Second
	defaultMaxBytes = 1<<20 + 12 // Kafka's, for a topic whose own cannot be read
)

func (a *app) enqueueCommand() *cobra.Command {
	spec := jobSpec{args: []byte("{}")}
	var file string
	cmd := &cobra.Command{
		Use:   "enqueue QUEUE [KIND [JSON]]",
		Short: "Add one job, or one for each line of a JSON Lines file",
		Long: `Add one job, and print its id; or add one for each line of a JSON Lines file.

With KIND, each line is a job's arguments. Without it, each line is an object with
"kind" and any of "args", "id", "key", "tenant", "priority", "headers", "delay", "at" and "deadline".
All lines are checked first: if one is bad, nothing is enqueued.`,
		Example: `  shareq enqueue mail email.send '{"to":"ada@example.com"}'
  shareq enqueue mail email.send '{"to":"ada@example.com"}' --delay 1h --tenant acme
  shareq enqueue mail email.send --file arguments.jsonl
  echo '{"kind":"email.send","id":"welcome-7","args":{}}' | shareq enqueue mail --file -`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			if flag := cmd.Flags().Lookup("queue"); flag.Changed {
				args = append([]string{flag.Value.String()}, args...)
			}
			if err := checkEnqueue(spec, file, args); err != nil {
				return usageError{err}
			}
			cfg, err := readTarget(cmd.Flags(), strings.TrimSpace(args[0]))
			if err != nil {
				return err
			}
			parse := spec.withFields
			if len(args) > 1 {
				spec.kind = args[1]
				parse = spec.withArgs
			}
			if len(args) > 2 {
				spec.args = []byte(strings.TrimSpace(args[2]))
				if err := checkJSON(spec.args); err != nil {
					return usagef("the arguments are %w; put single quotes around them", err)
				}
			}
			p, err := newProducer(cmd.Context(), cfg)
			if err != nil {
				return err
			}
			defer p.client.Close()
			if file == "" {
				return a.enqueueOne(cmd.Context(), p, spec)
			}
			return a.enqueueFile(cmd.Context(), p, file, parse)
		},
	}
	ahead := func(text string) (time.Time, error) { return parseMoment(text, +1) }
	flags := cmd.Flags()
	flags.StringVarP(&file, "file", "f", "", "read JSON Lines from this `file`, or from standard input for -")
	flags.Var(parsedFlag(&spec.id, parseName), "id", "the job's `id` (default: a random one)")
	spec.addFlags(cmd)
	flags.Var(parsedFlag(&spec.delay, display.ParseDuration), "delay", "start no sooner than this `duration` from now")
	flags.Var(parsedFlag(&spec.at, ahead), "at", "start no sooner than this `time`")
	flags.Var(parsedFlag(&spec.deadline, ahead), "deadline", "do not start after this `time`, or duration from now")
	return cmd
}

// addFlags adds those that the job of a schedule can have too.
func (s *jobSpec) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&s.key, "key", "", "the record's `key`, which picks the partition (default: the id)")
	flags.Var(parsedFlag(&s.tenant, parseName), "tenant", "the `tenant` whom the job is for")
	flags.Var(parsedFlag(&s.priority, parsePriority), "priority", "a `number` from -100 to 100; in a fair queue, the highest goes first")
	flags.VarP(flagFunc(func(text string) error {
		name, value, ok := strings.Cut(text, "=")
		if name = strings.TrimSpace(name); !ok || name == "" {
			return errors.New("write it as name=value")
		}
		s.headers = append(s.headers, [2]string{name, value})
		return nil
	}), "header", "H", "add a header, as `name=value`; may be repeated")
}

func checkEnqueue(spec jobSpec, file string, args []string) error {
	switch {
	case len(args) == 0 || strings.TrimSpace(args[0]) == "":
		return errors.New("no queue is named")
	case len(args) > 3:
		return errors.New("too many arguments; put single quotes around the JSON")
	case len(args) == 1 && file == "":
		return errors.New("give the job's kind, or --file")
	case len(args) > 1 && (strings.IndexAny(strings.TrimSpace(args[1]), "{[") == 0 || strings.TrimSpace(args[1]) == ""):
		return errors.New("the kind is missing; the order is QUEUE KIND JSON")
	case len(args) == 3 && file != "":
		return errors.New("give the job's arguments or --file, not both")
	case file != "" && spec.id != "":
		return errors.New(`--id would give many jobs one id; give each line its own "id"`)
	case spec.delay > 0 && !spec.at.IsZero():
		return errors.New("give --delay or --at, not both")
	}
	return nil
}

// producer writes to one queue.
type producer struct {
	client   *kgo.Client
	queue    *shareq.Queue
	maxBytes atomic.Int32 // of a batch, before compression
}

func newProducer(ctx context.Context, cfg inspect.Config) (*producer, error) {
	p := new(producer)
	p.maxBytes.Store(defaultMaxBytes)
	kafka, err := kafkaopts.Brokers{Addresses: cfg.Brokers}.Adapt(append(cfg.KafkaOptions, kgo.ClientID("shareq-enqueue"))...)
	if err != nil {
		return nil, usageError{err}
	}
	maxBytes := func(string) int32 { return p.maxBytes.Load() }
	p.client, err = kafka.NewMainClient(kgo.AllowIdempotentProduceCancellation(), kgo.ProducerBatchMaxBytesFn(maxBytes))
	if err != nil {
		return nil, err
	}
	var opts []shareq.QueueOption
	if cfg.Seal != nil {
		opts = append(opts, shareq.WithSeal(cfg.Seal))
	}
	if p.queue, err = shareq.NewQueue(p.client, cfg.Queue, opts...); err == nil {
		err = admin.CheckCluster(ctx, p.client)
	}
	if err == nil {
		_, err = admin.RequireTopic(ctx, p.client, cfg.Queue, kmsg.ACLOperationWrite)
	}
	if err != nil {
		p.client.Close()
		return nil, err
	}
	settings, _ := admin.TopicSettings(ctx, p.client, cfg.Queue) // a producer need not have the ACL
	if most := settings.Int("max.message.bytes"); most > 0 {
		p.maxBytes.Store(int32(min(max(most, 512), wire.MaxRecordBytes)))
	}
	return p, nil
}

// build returns a job's record, if the topic will take it.
func (p *producer) build(ctx context.Context, spec jobSpec) (*kgo.Record, error) {
	task, opts, err := spec.task()
	if err != nil {
		return nil, err
	}
	record, _, err := task.Record(ctx, p.queue, spec.args, opts...)
	switch {
	case errors.Is(err, kerr.MessageTooLarge): // the library's remedy names an option of kgo
		return nil, fmt.Errorf("the job is too large: its arguments take %d bytes, and the topic's max.message.bytes is %d", len(spec.args), p.maxBytes.Load())
	case err != nil:
		return nil, errors.New(strings.TrimPrefix(err.Error(), "shareq: "))
	}
	return record, nil
}

type enqueuedJSON struct {
	ID string `json:"id"`
}

func (a *app) enqueueOne(ctx context.Context, p *producer, spec jobSpec) error {
	if _, err := p.build(ctx, spec); err != nil {
		return usageError{err}
	}
	task, opts, _ := spec.task() // build has checked it
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), sendTimeout)
	defer cancel()
	id, err := task.Enqueue(ctx, p.queue, spec.args, opts...)
	switch {
	case errors.Is(err, shareq.ErrEnqueueUnconfirmed):
		return fmt.Errorf("%w; its id is %s", err, id)
	case err != nil:
		return err
	case a.json:
		return printJSON(&a.console, enqueuedJSON{id})
	}
	a.printf("%s", id)
	return nil
}
