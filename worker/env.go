package worker

import (
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"strings"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/settings"
)

// An EnvOption configures [ConfigFromEnv].
type EnvOption func(*envOptions)

type envOptions struct{ prefix string }

// WithEnvPrefix gives a worker variables of its own, such as REPORTS_QUEUE for the
// prefix "REPORTS_". Brokers, TLS, SASL and the keys' folder fall back to the SHAREQ_ variables.
func WithEnvPrefix(prefix string) EnvOption {
	return func(o *envOptions) { o.prefix = strings.TrimSuffix(prefix, "_") + "_" }
}

// variables are named as the fields of Config that they fill.
type variables struct {
	Queue                  string          `env:"QUEUE"`
	Queues                 settings.Queues `env:"QUEUES"`
	Group                  string          `env:"GROUP"`
	Concurrency            int             `env:"CONCURRENCY"`
	DeadLetterTopic        string          `env:"DEAD_LETTER_TOPIC"`
	DisableDeadLetters     bool            `env:"DISABLE_DEAD_LETTERS"`
	MaxAttempts            int             `env:"MAX_ATTEMPTS"`
	ShutdownTimeout        time.Duration   `env:"SHUTDOWN_TIMEOUT"`
	Lease                  time.Duration   `env:"LEASE"`
	MemoryBudget           settings.Bytes  `env:"MEMORY_BUDGET"`
	AssignedPartitionsOnly bool            `env:"ASSIGNED_PARTITIONS_ONLY"`
	StartAtLatest          bool            `env:"START_AT_LATEST"`
	DisableTimers          bool            `env:"DISABLE_TIMERS"`
	DeliveryLimit          int             `env:"DELIVERY_LIMIT"`
}

// ConfigFromEnv reads a configuration from SHAREQ_BROKERS, SHAREQ_QUEUE and the
// other variables that docs/configuration.md lists. It reports every bad value at
// once, each by its variable. TLS and SASL become KafkaOptions, so append to those.
// A number that is 0 gets its default, as in a [Config], with a warning to [slog.Default].
func ConfigFromEnv(opts ...EnvOption) (Config, error) {
	o := envOptions{prefix: settings.Prefix}
	for _, opt := range opts {
		opt(&o)
	}
	shared, own := settings.Environment(settings.Prefix, o.prefix), settings.Environment(o.prefix)
	connection, connectionErr := settings.Parse[settings.Connection](shared)
	brokers, kafka, resolveErr := connection.Resolve(shared.Variable)
	keys, keysErr := settings.Keys(shared.Value("SEAL_DIR"), shared.Variable("SEAL_DIR"))
	v, parseErr := settings.Parse[variables](own)
	cfg := Config{
		Brokers: brokers, KafkaOptions: kafka, Seal: keys,
		Queue: v.Queue, Group: v.Group, Concurrency: v.Concurrency, DeadLetterTopic: v.DeadLetterTopic,
		Retry:           shareq.RetryPolicy{MaxAttempts: v.MaxAttempts},
		ShutdownTimeout: v.ShutdownTimeout, Lease: v.Lease,
		MemoryBudget: int(v.MemoryBudget), AssignedPartitionsOnly: v.AssignedPartitionsOnly,
		DisableDeadLetters: v.DisableDeadLetters,
		StartAtLatest:      v.StartAtLatest, DisableTimers: v.DisableTimers, DeliveryLimit: v.DeliveryLimit,
	}
	for _, q := range v.Queues {
		cfg.Queues = append(cfg.Queues, Queue(q))
	}
	checkErr := cfg.withDefaults().check(func(name string) string {
		field, _ := reflect.TypeFor[variables]().FieldByName(strings.TrimPrefix(name, "Retry."))
		return own.Variable(field.Tag.Get("env"))
	})
	if err := errors.Join(connectionErr, resolveErr, keysErr, parseErr, checkErr); err != nil {
		return Config{}, fmt.Errorf("shareq: bad configuration:\n%w", err)
	}
	v.warnOfZeros(own)
	if shared.Has("TLS") && !connection.TLS && connection.ImpliesTLS() {
		slog.Warn("shareq: a variable is false, but TLS is on because another variable asks for it", "variable", shared.Variable("TLS"))
	}
	return cfg, nil
}

// warnOfZeros names the variables that are set to 0. People mean "none" or "no limit"
// by that, and a Config takes it for "not set".
func (v variables) warnOfZeros(source settings.Source) {
	defaults := Config{}.withDefaults()
	warn := func(name string, isZero bool, format string, args ...any) {
		if isZero && source.Has(name) {
			slog.Warn("shareq: a variable is 0, which stands for its default", "variable", source.Variable(name), "default", fmt.Sprintf(format, args...))
		}
	}
	warn("CONCURRENCY", v.Concurrency == 0, "%d jobs at once; to run none, stop the worker", defaults.Concurrency)
	warn("MAX_ATTEMPTS", v.MaxAttempts == 0, "20 attempts; for no retries, set it to 1")
	warn("SHUTDOWN_TIMEOUT", v.ShutdownTimeout == 0, "%v; to cancel running jobs at once, set it to 1ms", defaults.ShutdownTimeout)
	warn("LEASE", v.Lease == 0, "%v; the least is %v", defaults.Lease, minLease)
	warn("MEMORY_BUDGET", v.MemoryBudget == 0, "%d MiB; there is always a limit", defaults.MemoryBudget>>20)
	warn("DELIVERY_LIMIT", v.DeliveryLimit == 0, "the limit that is read from Kafka")
}
