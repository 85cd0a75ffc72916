package main

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/topology"
)

// programs has the path of each program of the image.
var programs = map[string]string{"service": os.Args[0]}

// TestMain lets the test binary stand in for the service, and builds the command.
func TestMain(m *testing.M) {
	if os.Getenv("RUN_AS") == "service" {
		main()
		return
	}
	dir, err := os.MkdirTemp("", "shareq-service-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	programs["shareq"] = filepath.Join(dir, "shareq")
	if out, err := exec.Command("go", "build", "-ldflags=-s -w", "-o", programs["shareq"], "../../cmd/shareq").CombinedOutput(); err != nil {
		panic(fmt.Sprintf("build the command: %v\n%s", err, out))
	}
	kafkatest.TuneTests()
	m.Run()
}

// deployment is what compose.yaml describes, as processes on loopback.
type deployment struct {
	*kafkatest.Cluster
	t             *testing.T
	mail, reports string
}

func deploy(t *testing.T) *deployment {
	d := &deployment{Cluster: kafkatest.Start(t), t: t, mail: kafkatest.Name(), reports: kafkatest.Name()}
	if out, err := d.command("shareq", "setup", "--partitions", "2").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return d
}

func (d *deployment) command(program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(d.t.Context(), programs[program], args...)
	cmd.Env = append(os.Environ(), "RUN_AS="+program, "SHAREQ_BROKERS="+strings.Join(d.Brokers, ","),
		"SHAREQ_QUEUES="+d.mail+":priority=1, "+d.reports+":max_slots=4")
	return cmd
}

// startService returns once the service is ready.
func (d *deployment) startService() (cmd *exec.Cmd, address string) {
	cmd, address = d.command("service"), freeAddress(d.t)
	cmd.Env = append(cmd.Env, "HTTP_ADDRESS="+address, "VIEWER_PASSWORD=only-looking")
	start(d.t, cmd)
	kafkatest.Eventually(d.t, "the service is ready", func() bool { return get(address, "/readyz") == "ok\n" })
	return cmd, address
}

// start runs a process until the test's context ends.
func start(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr = &output, &output
	kafkatest.Must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Wait() // it was killed, or has been waited for
		if t.Failed() {
			t.Logf("%v ended with:\n%s", cmd.Args, output.Bytes()[max(output.Len()-2000, 0):])
		}
	})
}

func freeAddress(t *testing.T) string {
	return "127.0.0.1:" + strconv.Itoa(kafkatest.FreePorts(t, 1))
}

// get returns a page, after its status unless that is 200, or the error.
func get(address, path string) string {
	response, err := http.Get("http://" + address + path)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	switch {
	case err != nil:
		return err.Error()
	case response.StatusCode != http.StatusOK:
		return response.Status + ": " + string(body)
	}
	return string(body)
}

func TestSIGTERMDrainsWhileTheProbesStillAnswer(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	service, address := d.startService()
	if answer := get(address, "/livez"); answer != "ok\n" {
		t.Errorf("liveness: %s", answer)
	}
	queue, err := shareq.NewQueue(d.Client, d.reports)
	kafkatest.Must(t, err)
	_, err = buildReport.Enqueue(t.Context(), queue, report{Tenant: "acme", Pages: 40})
	kafkatest.Must(t, err)
	kafkatest.Eventually(t, "the report is being built", func() bool {
		return strings.Contains(get(address, "/metrics"), `shareq_slots_busy{group="`+d.reports+`",queue="`+d.reports+`"} 1`)
	})

	kafkatest.Must(t, service.Process.Signal(syscall.SIGTERM))
	kafkatest.Eventually(t, "the worker drains", func() bool { return strings.Contains(get(address, "/readyz"), "the worker is shutting down") })
	if answer := get(address, "/livez"); answer != "ok\n" {
		t.Errorf("liveness during the drain: %s", answer)
	}
	kafkatest.Must(t, service.Wait())
	kafkatest.Must(t, admin.CheckDrained(t.Context(), d.Client, topology.For(d.reports, "")))
}

func TestTheWebInterfaceIsBehindAPassword(t *testing.T) {
	t.Parallel()
	_, address := deploy(t).startService()
	for login, want := range map[string]string{"": "401", "ada:@": "401", "ada:wrong@": "401", "ada:only-looking@": "read-only"} {
		if page := get(login+address, "/jobs/"); !strings.Contains(page, want) {
			t.Errorf("the login %q gets:\n%s", login, page)
		}
	}
}

func TestAMissingTopicEndsTheService(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	d.reports = kafkatest.Name()
	cmd := d.command("service")
	cmd.Env = append(cmd.Env, "HTTP_ADDRESS=127.0.0.1:0")
	if out, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(out), d.reports) {
		t.Errorf("the service ended with %v:\n%s", err, out)
	}
}
