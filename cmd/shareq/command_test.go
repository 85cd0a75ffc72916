package main

import (
	"context"
	"io"
	"net"
	"net/http"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/worker"
)

func TestCommandLine(t *testing.T) {
	t.Parallel()
	s := shell{t: t}
	s.expect(0, "shareq version ", "--version")
	s.expect(0, "__start_shareq", "completion", "bash")
	s.expect(0, "delivery_limit", "__complete", "dlq", "list", "--reason", "")
	for _, command := range []string{
		"dev", "setup", "enqueue", "stats", "doctor", "dlq list", "dlq show", "dlq replay", "dlq purge", "timers list", "timers cancel", "timers run-now",
	} {
		s.expect(0, "Examples:\n  shareq "+command, append(strings.Fields(command), "--help")...)
	}
	s.expect(2, "unknown command", "dlq", "lsit")
	s.expect(2, "SHAREQ_BROKERS (--brokers): is not set", "stats", "mail")
	s.expect(2, "no queue is named", "stats", "--brokers", "127.0.0.1:1")
	s.expect(2, "--brokers: ", "stats", "mail", "--brokers", "a:b")
	s.expect(2, "given twice", "stats", "mail", "--queue", "post")
	s.expect(2, "choose from permanent", "dlq", "list", "--reason", "tired")
	s.expect(2, "is not before --until", "dlq", "list", "--since", "1h", "--until", "2h")
	s.with("SHAREQ_TLS=perhaps").expect(2, "SHAREQ_TLS", "stats", "mail")
	s.with("SHAREQ_QUEUE=mail").expect(2, "name is empty", "dlq", "purge", "")
}

func TestUnreachableBroker(t *testing.T) {
	t.Parallel()
	var commands sync.WaitGroup
	for _, broker := range []string{kafkatest.Refusing(t), kafkatest.Silent(t)} {
		for _, command := range []string{"setup q", "enqueue q k", "stats q", "doctor q", "dlq replay q", "timers list q"} {
			commands.Go(func() {
				// Past the limit the process is killed, and so prints nothing.
				cmd := shell{t: t}.with("SHAREQ_BROKERS=" + broker).command(strings.Fields(command)...)
				var output strings.Builder
				cmd.Stdout, cmd.Stderr = &output, &output
				if err := cmd.Start(); err != nil {
					t.Error(err)
					return
				}
				defer time.AfterFunc(10*time.Second, func() { _ = cmd.Process.Kill() }).Stop()
				if err := cmd.Wait(); cmd.ProcessState.ExitCode() != 1 || !strings.Contains(output.String(), "cannot reach Kafka at ["+broker) {
					t.Errorf("shareq %s ended with %v and printed %q", command, err, &output)
				}
			})
		}
	}
	commands.Wait()
}

func TestDevKeepsItsData(t *testing.T) {
	t.Parallel()
	dir := t.TempDir() + "/data"
	start := func() (*process, string) {
		dev := shell{t: t}.start("dev", "mail", "--port", "0", "--data-dir", dir)
		return dev, dev.await("export SHAREQ_BROKERS=")
	}
	dev, broker := start()
	folder, err := os.Stat(dir)
	if must(t, err); runtime.GOOS != "windows" && folder.Mode().Perm() != 0o700 {
		t.Errorf("the jobs are in a folder with the mode %v", folder.Mode())
	}
	host, port, err := net.SplitHostPort(broker)
	if must(t, err); host != "127.0.0.1" {
		t.Errorf("it listens on %s", broker)
	}
	s := shell{t: t}.with("SHAREQ_BROKERS="+broker, "SHAREQ_QUEUE=mail")
	s.expect(1, "choose another with --port", "dev", "--port", port)
	s.run("enqueue", "mail", "raw", "--id", "kept")
	if code := dev.stop(os.Interrupt); code != 0 {
		t.Fatalf("the exit code is %d", code)
	}

	_, broker = start()
	t.Run("after a restart", func(t *testing.T) {
		ran := make(chan string, 9)
		work(t, worker.Config{Brokers: []string{broker}, Queue: "mail"}, func(_ context.Context, job shareq.Job[[]byte]) error { ran <- job.ID; return nil })
		if id := kafkatest.Receive(t, "the job", ran); id != "kept" {
			t.Errorf("job %q ran", id)
		}
		shell{t: t}.run("doctor", "mail", "--brokers", broker)
	})
}

func TestWatchAndMetrics(t *testing.T) {
	t.Parallel()
	s := siteOn(t, kafkatest.Start(t))
	watch := s.start("stats", "--watch", "--interval", "100ms", "--json")
	watch.await(`"backlog":0`)
	s.run("enqueue", s.queue, "raw")
	watch.await(`"backlog":1`)
	if code := watch.stop(os.Interrupt); code != 0 {
		t.Errorf("the exit code is %d", code)
	}

	url := s.start("stats", "--listen", "127.0.0.1:0").await("Serving ")
	scrape := func() string {
		defer http.DefaultClient.CloseIdleConnections()
		resp, err := http.Get(url)
		must(t, err)
		defer resp.Body.Close()
		body, err := io.ReadAll(resp.Body)
		must(t, err)
		return strings.ReplaceAll(string(body), `{group="`+s.queue+`",queue="`+s.queue+`"}`, "")
	}
	s.kafka.Produce(s.letterRecord(0, "raw", "", nil))
	page := scrape()
	for _, want := range []string{"up 1", "backlog 1", "workers 0", "dead_letters 1"} {
		if !strings.Contains(page, "\nshareq_stats_"+want+"\n") {
			t.Errorf("no %s in:\n%s", want, page)
		}
	}
	_, err := s.kafka.Admin.DeleteTopic(t.Context(), s.queue)
	must(t, err)
	kafkatest.Eventually(t, "a scrape fails with no stale value", func() bool {
		page := scrape()
		return strings.Contains(page, "shareq_stats_up 0") && !strings.Contains(page, "backlog")
	})
}

func TestDoctor(t *testing.T) {
	t.Parallel()
	kafka := kafkatest.Start(t)
	queue := kafkatest.Name()
	s := shell{t: t}.with("SHAREQ_BROKERS="+strings.Join(kafka.Brokers, ","), "SHAREQ_QUEUE="+queue)
	s.expect(0, "to create", "setup", "--dry-run")
	s.expect(1, "Remedy: create it", "doctor")

	kafka.CreateTopic(queue+".timers", 1, "cleanup.policy=delete")
	s.run("setup", "--partitions=1")
	s.expect(1, `"remedy":"set cleanup.policy=compact","fixable":true`, "doctor", "--json")
	s.expect(1, "nothing was changed", "doctor", "--fix")
	s.expect(0, "Fixed topic "+queue+".timers", "doctor", "--fix", "--yes")
	kafkatest.Eventually(t, "the doctor finds no fault", func() bool { return s.try("doctor").code == 0 })
}
