package worker_test

import (
	"log"
	"log/slog"
	"os"
	"testing"

	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/worker"
)

func TestAVariableWhoseZeroDoesNotApplyIsNamed(t *testing.T) {
	warnings := func(variables map[string]string) (prefix, text string) {
		var logged logBuffer
		defer log.SetOutput(os.Stderr) // slog.SetDefault changes it
		defer slog.SetDefault(slog.Default())
		slog.SetDefault(slog.New(slog.NewTextHandler(&logged, nil)))
		variables["BROKERS"], variables["QUEUE"] = "127.0.0.1", "mail"
		prefix = kafkatest.Setenv(t, variables)
		_, err := worker.ConfigFromEnv(worker.WithEnvPrefix(prefix))
		kafkatest.Must(t, err)
		return prefix, logged.String()
	}
	for _, c := range []struct{ name, value, want string }{
		{"CONCURRENCY", "0", "10 jobs"},
		{"MAX_ATTEMPTS", " 00 ", "20 attempts"},
		{"SHUTDOWN_TIMEOUT", "0", "25s"},
		{"SHUTDOWN_TIMEOUT", "0s", "25s"},
		{"LEASE", "0m", "1m0s"},
		{"MEMORY_BUDGET", "0MiB", "32 MiB"},
		{"DELIVERY_LIMIT", "-0", "read from Kafka"},
	} {
		prefix, text := warnings(map[string]string{c.name: c.value})
		mustContain(t, text, "WARN", prefix+c.name, c.want)
	}
	prefix, text := warnings(map[string]string{"TLS": "off", "TLS_SERVER_NAME": "kafka"})
	mustContain(t, text, "WARN", prefix+"TLS", "TLS is on")

	if _, text := warnings(map[string]string{"CONCURRENCY": "1", "LEASE": " ", "DISABLE_TIMERS": "0", "TLS": "false"}); text != "" {
		t.Errorf("values that apply were warned of:\n%s", text)
	}
}
