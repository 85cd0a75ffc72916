package main

import (
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/shareq-go/shareq/internal/browsertest"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

// visit returns a request's status and its page.
func visit(t *testing.T, method, url string, changes ...func(*http.Request)) (int, string) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, url, nil)
	must(t, err)
	req.Close = true
	for _, change := range changes {
		change(req)
	}
	resp, err := http.DefaultTransport.RoundTrip(req)
	must(t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	must(t, err)
	return resp.StatusCode, string(body)
}

func fileWith(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "password")
	must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func TestWebFindsTheQueuesAndAnswersOnlyToItsOwnNames(t *testing.T) {
	t.Parallel()
	s := siteOn(t, kafkatest.StartFake(t)) // a shared cluster has more queues than a page shows
	server := s.with("SHAREQ_QUEUE=").start("web", "--listen", " 127.0.0.1:0", "--host", "https://Jobs.Example.com/")
	url := server.await("Serving ")
	if _, page := visit(t, http.MethodGet, url); !strings.Contains(page, s.queue) {
		t.Errorf("the overview is:\n%s", page)
	}
	for host, want := range map[string]int{
		"localhost:80": 200, "LOCALHOST.": 200, "[::1]:80": 200, "jobs.example.com:443": 200,
		"other.example": 421, "localhost.other.example": 421, "127.0.0.1.other.example:80": 421,
	} {
		if status, _ := visit(t, http.MethodGet, url, func(r *http.Request) { r.Host = host }); status != want {
			t.Errorf("the host %q gets %d", host, status)
		}
	}
	visit(t, http.MethodPost, url+"pause?all=jobs&queue="+s.queue)
	if line := server.await("change from the web interface"); !strings.Contains(line, "user=127.0.0.1 action=pause") || !strings.Contains(s.run("stats", "--json"), `"paused":true`) {
		t.Errorf("the queue is not paused, or the log says %s", line)
	}
	if code := server.stop(syscall.SIGTERM); code != 0 {
		t.Errorf("the exit code is %d", code)
	}
}

func TestWebAdmitsOnlyThoseWithTheAddressThatItPrinted(t *testing.T) {
	s := newSite(t)
	printed := s.start("web", "--listen", "127.0.0.1:0").await("Serving ")
	server, token := splitAddress(t, printed)
	_, otherToken := splitAddress(t, s.start("web", "--listen", "127.0.0.1:0").await("Serving "))
	if len(token) < 26 || token == otherToken {
		t.Errorf("two servers have the tokens %q and %q", token, otherToken)
	}
	for _, route := range []string{"GET /", "GET /style.css", "POST /pause", "POST /" + otherToken + "/pause"} {
		method, path, _ := strings.Cut(route, " ")
		status, page := visit(t, method, server+path+"?all=jobs&queue="+s.queue)
		if status != http.StatusForbidden || !strings.Contains(page, "address that `shareq web` printed") {
			t.Errorf("%s gets %d:\n%.200s", route, status, page)
		}
	}
	if t.Failed() || strings.Contains(s.run("stats", "--json"), `"paused":true`) {
		t.Fatal("a stranger was let in")
	}

	browser := browsertest.Start(t)
	browser.Open(strings.TrimSuffix(printed, "/")) // as a terminal may cut it
	browser.AwaitText("main", s.queue)
	browser.Follow(`a[href^="./jobs?"]`)
	browser.Follow("#pause-queue")
	browser.Follow("#confirm")
	browser.AwaitText(".banner", "Paused")
	s.expect(0, `"paused":true`, "stats", "--json")
}

// splitAddress parts what `shareq web` prints.
func splitAddress(t *testing.T, printed string) (server, token string) {
	address, err := url.Parse(printed)
	must(t, err)
	return "http://" + address.Host, strings.Trim(address.Path, "/")
}

func TestWebNeedsItsPassword(t *testing.T) {
	s := newSite(t)
	const secret = "correct hørse battery"
	for _, address := range []string{":0", "0.0.0.0:0", "[::]:0", "192.0.2.1:80"} {
		s.expect(2, "needs --password-file", "web", "--listen", address)
	}
	s.expect(2, "not an address with a port", "web", "--listen", "8080")
	s.with("SHAREQ_QUEUE=").expect(2, "name it", "web", "--dead-letter-topic", "dead")
	for content, want := range map[string]string{
		"\r\n": "at least 12", "short": "at least 12", secret + "\n" + secret: "on one line", "\xff\xfes\x00e\x00": "save it as UTF-8", strings.Repeat("x", 2000): "over 1024",
	} {
		if out := s.expect(2, want, "web", "--password-file", fileWith(t, content)); strings.Contains(out.stderr, secret) {
			t.Errorf("the password was printed: %s", out.stderr)
		}
	}

	file := fileWith(t, "\uFEFF "+secret+" \r\n\r\n")
	as := func(password string) func(*http.Request) {
		return func(r *http.Request) { r.SetBasicAuth("ada", password) }
	}
	for flag, changed := range map[string]int{"--read-only": http.StatusForbidden, "--read-only=false": http.StatusSeeOther} {
		url := s.start("web", "--listen", "127.0.0.1:0", "--password-file", file, flag).await("Serving ")
		for _, c := range []struct {
			method, route, password string
			want                    int
		}{
			{"GET", "", "", 401}, {"GET", "style.css", "wrong", 401}, {"POST", "pause", secret + "x", 401}, {"GET", "jobs", secret, 200}, {"POST", "pause", secret, changed},
		} {
			if status, _ := visit(t, c.method, url+c.route+"?all=jobs&queue="+s.queue, as(c.password)); status != c.want {
				t.Errorf("%s: %+v gets %d", flag, c, status)
			}
		}
	}
}
