package upgrade

import (
	"bufio"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/shareq-go/shareq/internal/kafkatest"
)

// version is the programs that were built from one tree.
type version struct{ source, command, service string }

var released, current version

func TestMain(m *testing.M) {
	if source := os.Getenv("SHAREQ_TEST_RELEASE"); source != "" {
		dir, err := os.MkdirTemp("", "shareq-upgrade-")
		if err == nil {
			defer os.RemoveAll(dir)
			err = errors.Join(released.build(source, filepath.Join(dir, "released")), current.build("../..", filepath.Join(dir, "current")))
		}
		if err != nil {
			log.Panic(err)
		}
	}
	m.Run()
}

func (v *version) build(source, dir string) error {
	*v = version{source, filepath.Join(dir, "shareq"), filepath.Join(dir, "service")}
	service, err := filepath.Abs("testdata/service/main.go")
	if err != nil {
		return err
	}
	for binary, from := range map[string]string{v.command: "./cmd/shareq", v.service: service} {
		if out, err := exec.Command("go", "build", "-C", source, "-o", binary, from).CombinedOutput(); err != nil {
			return fmt.Errorf("build %s in %s: %w\n%s", from, source, err, out)
		}
	}
	return nil
}

// shell runs programs with some variables and no others.
type shell struct {
	t   *testing.T
	env []string
}

func newShell(t *testing.T) shell {
	if released.source == "" {
		t.Skip("needs the release's source: SHAREQ_TEST_RELEASE=$(scripts/release)")
	}
	t.Parallel()
	return shell{t: t, env: []string{}}
}

// withQueue gives the shell a queue that the released command has set up.
func (s shell) withQueue() (_ shell, queue string) {
	kafka, queue := kafkatest.Start(s.t), kafkatest.Name()
	s.env = []string{"SHAREQ_BROKERS=" + strings.Join(kafka.Brokers, ","), "SHAREQ_QUEUE=" + queue, "SHAREQ_DEAD_LETTER_TOPIC=" + queue + ".dlq", "SHAREQ_SHUTDOWN_TIMEOUT=1s"}
	s.run(released.command, "setup", "--partitions", "1")
	kafka.Shorten(queue, queue+".retry")
	return s, queue
}

func (s shell) try(program string, args ...string) (string, error) {
	var complaints strings.Builder
	cmd := exec.CommandContext(s.t.Context(), program, args...)
	cmd.Env, cmd.Stderr = s.env, &complaints
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s %q: %w\n%s%s", program, args, err, out, &complaints)
	}
	return string(out), err
}

func (s shell) run(program string, args ...string) string {
	s.t.Helper()
	out, err := s.try(program, args...)
	kafkatest.Must(s.t, err)
	return out
}

// start runs a program until stop is called or the test ends, and passes on the lines that it prints.
func (s shell) start(program string, args ...string) (lines <-chan string, stop func()) {
	s.t.Helper()
	cmd := exec.Command(program, args...)
	cmd.Env, cmd.Stderr = s.env, s.t.Output()
	out, err := cmd.StdoutPipe()
	kafkatest.Must(s.t, err)
	kafkatest.Must(s.t, cmd.Start())
	printed, ended := make(chan string, 10_000), make(chan error, 1)
	go func() {
		for scanner := bufio.NewScanner(out); scanner.Scan(); {
			printed <- scanner.Text()
		}
		close(printed)
		ended <- cmd.Wait()
		close(ended)
	}()
	stop = func() {
		_ = cmd.Process.Signal(syscall.SIGTERM) // it may have been stopped before
		if err := kafkatest.Receive(s.t, "the program to end", ended); err != nil {
			s.t.Errorf("%s: %v", program, err)
		}
	}
	s.t.Cleanup(stop)
	return printed, stop
}

var usedPorts sync.Map

func freeAddress(t *testing.T) string {
	for {
		port := kafkatest.FreePorts(t, 1)
		if _, used := usedPorts.LoadOrStore(port, true); !used {
			return fmt.Sprint("127.0.0.1:", port)
		}
	}
}
