package main

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/shareq-go/shareq"
)

// inTerminal runs a command in a new pseudo-terminal, types an answer, and requires an exit code and texts.
func (s shell) inTerminal(answer string, args []string, code int, texts ...string) {
	s.t.Helper()
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	must(s.t, err)
	defer keyboard.Close()
	must(s.t, unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(keyboard.Fd()), unix.TIOCGPTN)
	must(s.t, err)
	terminal, err := os.OpenFile("/dev/pts/"+strconv.Itoa(number), os.O_RDWR|unix.O_NOCTTY, 0)
	must(s.t, err)

	cmd := s.command(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = terminal, terminal, terminal
	must(s.t, errors.Join(cmd.Start(), terminal.Close()))
	_, err = keyboard.WriteString(answer + "\n")
	must(s.t, err)
	screen, _ := io.ReadAll(keyboard) // ends with an error once the command has closed the terminal
	_ = cmd.Wait()                    // the code tells
	for _, text := range texts {
		if cmd.ProcessState.ExitCode() != code || !bytes.Contains(screen, []byte(text)) {
			s.t.Fatalf("shareq %q: want code %d and %q, got code %d and:\n%s", args, code, text, cmd.ProcessState.ExitCode(), screen)
		}
	}
}

func TestReplayAsksInATerminalOnly(t *testing.T) {
	s := newSite(t)
	for n, kind := range []string{"a", "b", "a", "c", "d", "e"} {
		s.kafka.Produce(s.letterRecord(n, kind, "", nil))
	}
	s.inTerminal("", strings.Fields("dlq replay"), 1, "2 of kind a", "1 of kind b", "ago)", "Replay 6 dead letters? [y/N]", "nothing was changed")
	s.inTerminal("y", strings.Fields("dlq replay --kind a"), 0, "Replay 2 dead letters?", "Replayed 2 dead letters.")
	s.inTerminal("", strings.Fields("dlq replay --id job-1"), 0, "Replayed 1 dead letter.")
	s.inTerminal("", strings.Fields("dlq replay --kind c --yes"), 0, "Replayed 1 dead letter.")

	// Under cron both are the null device, which is a character device as a terminal is.
	script := s.command("dlq", "replay")
	script.Stdin, script.Stderr = nil, nil
	if out, err := script.Output(); err != nil || string(out) != "Replayed 2 dead letters.\n" {
		t.Errorf("a script got %q, %v", out, err)
	}
}

func TestRunNowShowsHowFarAheadItsJobsAre(t *testing.T) {
	s := newSite(t)
	work(t, s.workerConfig(), func(_ context.Context, job shareq.Job[[]byte]) error {
		if job.ID == "failing" && job.Attempt == 1 {
			return shareq.RetryAfter(nil, time.Hour)
		}
		return nil
	})
	s.run("enqueue", s.queue, "raw", "--id", "reminder", "--delay", "3d", "-H", "tenant=7")
	s.run("enqueue", s.queue, "raw", "--id", "failing")
	s.awaitStats(stats{Workers: 1, WaitingTimers: 2})
	s.inTerminal("n", strings.Fields("timers run-now --since 12h"), 1, "1 of kind raw", "(in 3d0h)", "Run 1 job now? [y/N]")

	s.expect(2, "choose --retrying or --scheduled", "timers", "run-now", "--retrying", "--scheduled")
	s.expect(2, "name=value", "timers", "cancel", "--header", "tenant")
	s.expect(0, "Would cancel 0 waiting jobs.", "timers", "cancel", "--header", "tenant=8", "--dry-run")
	s.expect(0, "Would cancel 1 waiting job.", "timers", "cancel", "--header", "tenant = 7", "--scheduled", "--dry-run")
	s.expect(0, "Ended the wait of 1 job.", "timers", "run-now", "--retrying")
	s.awaitStats(stats{Workers: 1, WaitingTimers: 1})
	s.expect(1, "With no filter", "timers", "run-now")
	s.expect(0, "Ended the wait of 1 job.", "timers", "run-now", "--since", "12h")
}
