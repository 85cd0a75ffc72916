package doctest

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

// buildProgram builds the first Go block of a page.
func buildProgram(t *testing.T, page string) (binary string) {
	dir := t.TempDir()
	source, binary := filepath.Join(dir, "main.go"), filepath.Join(dir, "app")
	kafkatest.Must(t, os.WriteFile(source, []byte(goBlock.FindStringSubmatch(page)[1]), 0o600))
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-ldflags=-s -w", "-o", binary, source).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return binary
}

func TestTheReadmeProgramNeedsOnlyATopic(t *testing.T) {
	t.Parallel()
	readme, err := os.ReadFile(filepath.Join(workingTree, "README.md"))
	kafkatest.Must(t, err)
	runProgram(t, string(readme), "sending to ada@example.com")
}

// runProgram gives a page's worker of email.send a bad job and one for bob, and waits for a line of its log.
func runProgram(t *testing.T, page, awaited string) {
	app := exec.CommandContext(t.Context(), buildProgram(t, page))
	kafka := kafkatest.Start(t)
	queue := kafka.Topic(1)
	const noAddress = `{"To":7}`
	for _, value := range []string{noAddress, `{"To":"bob@example.com"}`} {
		kafka.Produce(&kgo.Record{Topic: queue, Value: []byte(value), Headers: []kgo.RecordHeader{{Key: "shareq-kind", Value: []byte("email.send")}}})
	}

	app.Env = []string{"SHAREQ_BROKERS=" + strings.Join(kafka.Brokers, ","), "SHAREQ_QUEUE=" + queue, "LISTEN=127.0.0.1:0"}
	log, err := app.StderrPipe()
	kafkatest.Must(t, err)
	kafkatest.Must(t, app.Start())
	lines := make(chan string, 1000)
	go func() {
		defer close(lines)
		for scanner := bufio.NewScanner(log); scanner.Scan(); {
			lines <- scanner.Text()
		}
	}()
	for sent, failed := false, false; !sent || !failed; {
		line := kafkatest.Receive(t, "both jobs to end", lines)
		if line == "" {
			t.Fatalf("the program ended: %v", app.Wait())
		}
		t.Log(line)
		sent = sent || strings.Contains(line, awaited)
		failed = failed || strings.Contains(line, "reason="+string(shareq.ReasonUndecodable))
	}
	kafkatest.Must(t, app.Process.Signal(syscall.SIGTERM))
	for line := range lines {
		t.Log(line)
	}
	kafkatest.Must(t, app.Wait())

	var kept []string
	for letter, err := range shareq.ReadDeadLetters(t.Context(), kafka.Client, queue+".dlq") {
		kafkatest.Must(t, err)
		kept = append(kept, string(letter.Value))
	}
	if len(kept) != 1 || kept[0] != noAddress {
		t.Errorf("the dead letters hold %q, want only %s", kept, noAddress)
	}
}
