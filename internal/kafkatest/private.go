package kafkatest

import (
	"bytes"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
)

// Private is a real cluster that one test owns, and so may restart or reconfigure.
type Private struct {
	Brokers []string

	t   testing.TB
	env []string
}

// StartPrivate starts real Kafka with the given broker settings. It skips the
// test unless the tests are running on real Kafka.
func StartPrivate(t testing.TB, nodes int, settings ...string) *Private {
	t.Helper()
	return StartPrivateAt(t, FreePorts(t, nodes), nodes, settings...)
}

// StartPrivateAt is StartPrivate for settings that must know the first port.
func StartPrivateAt(t testing.TB, port, nodes int, settings ...string) *Private {
	t.Helper()
	if !Real() {
		t.Skip("needs real Kafka: set SHAREQ_TEST_BROKERS")
	}
	p := &Private{t: t, env: []string{"KAFKA_PORT=" + strconv.Itoa(port), "KAFKA_DIR=" + t.TempDir()}}
	t.Cleanup(func() { p.Run("down") })
	p.Brokers = strings.Split(strings.TrimSpace(p.Run(append([]string{"up", strconv.Itoa(nodes)}, settings...)...)), ",")
	return p
}

// Run runs a command of scripts/kafka, such as "kill 2", and returns its output.
func (p *Private) Run(args ...string) string {
	p.t.Helper()
	return script(p.t, p.env, "", args...)
}

// Tool runs one of Kafka's own tools against a real cluster on loopback.
func (c *Cluster) Tool(stdin string, args ...string) string {
	c.t.Helper()
	_, port, err := net.SplitHostPort(c.Brokers[0])
	Must(c.t, err)
	return script(c.t, []string{"KAFKA_PORT=" + port}, stdin, append([]string{"tool"}, args...)...)
}

func script(t testing.TB, env []string, stdin string, args ...string) string {
	t.Helper()
	_, here, _, _ := runtime.Caller(0)
	var stderr bytes.Buffer
	cmd := exec.Command(filepath.Join(filepath.Dir(here), "..", "..", "scripts", "kafka"), args...)
	cmd.Env, cmd.Stdin, cmd.Stderr = append(os.Environ(), env...), strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("scripts/kafka %s: %v\n%s%s", strings.Join(args, " "), err, out, &stderr)
	}
	return string(out)
}

// FreePorts returns the first port of a run that is free for so many brokers and
// their controllers. It stays below the range that the kernel hands to clients.
func FreePorts(t testing.TB, nodes int) int {
	t.Helper()
	free := func(port int) bool {
		listener, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port))
		return err == nil && listener.Close() == nil
	}
search:
	for range 20 {
		first := 12000 + 200*rand.IntN(90) + 10*rand.IntN(9)
		for port := first; port < first+nodes; port++ {
			if !free(port) || !free(port+100) {
				continue search
			}
		}
		return first
	}
	t.Fatal("found no free ports")
	return 0
}
