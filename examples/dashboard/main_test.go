package main

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/shareq-go/shareq/internal/browsertest"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

var screenshots = flag.String("screenshots", "", "a folder to save every screen in, once the charts have filled")

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// start returns the dashboard's address.
func start(t *testing.T) string {
	ctx, cancel := context.WithCancel(context.Background())
	printed, out := io.Pipe()
	done := make(chan error)
	go func() {
		defer out.Close()
		done <- run(ctx, 0, out)
	}()
	t.Cleanup(func() {
		cancel()
		if err := <-done; err != nil {
			t.Errorf("the dashboard failed: %v", err)
		}
	})
	line, _ := bufio.NewReader(printed).ReadString('\n')
	printed.Close()
	return strings.Fields(line)[1]
}

func TestEveryScreenHasWorkAndFitsAnyWindow(t *testing.T) {
	address, browser := start(t), browsertest.Start(t)
	stranger, err := http.Get("http://" + strings.Split(address, "/")[2])
	kafkatest.Must(t, err)
	if stranger.Body.Close(); stranger.StatusCode != http.StatusForbidden {
		t.Errorf("one without the printed address gets %d", stranger.StatusCode)
	}
	browser.Open(address)
	browser.AwaitText(".summary", "No workers")
	browser.AwaitText(".summary", "Jobs have died") // which only a live page comes to show
	if *screenshots != "" {
		time.Sleep(75 * time.Second) // for the charts to have a shape
	}
	for _, screen := range []struct{ name, route, follow, shows string }{
		{"overview", "", "", "Jobs a second"},
		{"queued", "jobs?queue=exports", "", "report.build"},
		{"running", "jobs?queue=billing&state=running", "", "report.build"},
		{"scheduled", "jobs?queue=mail&state=scheduled", "", "reminder"},
		{"retrying", "jobs?queue=billing&state=retrying", "", "HTTP 503"},
		{"waiting", "jobs?queue=billing&state=waiting", "", "concurrency reports"},
		{"dead", "jobs?queue=billing&state=dead", "", "order …: the card was declined"},
		{"finished", "jobs?queue=billing&state=finished", "", "succeeded"},
		{"empty", "jobs?queue=mail&state=dead", "", "no dead jobs"},
		{"mistake", "jobs?queue=mail&header=tenant", "", "name=value"},
		{"job", "jobs?queue=billing&state=retrying", "tbody tr:last-child td.job a", "(hidden)"},
		{"preview", "jobs?queue=billing&state=dead", "#list .replay", "fresh attempts"},
		{"workers", "workers?queue=billing", "", "slots busy"},
		{"schedules", "schedules?queue=mail", "", "daily-digest"},
		{"steps", "job?queue=billing&id=order-17", "", "shipping"},
		{"tenants", "tenants?queue=mail", "", "Set by plans"},
		{"gates", "gates?queue=billing", "", "2 at once"},
		{"batches", "batches?queue=media", "", "album-101"},
		{"members", "batches?queue=media&id=album-101", "a.alarm", "the file is cut short"},
		{"gate", "gates?queue=media", "a.holding", "Holds: concurrency channels"},
		{"pause", "jobs?queue=mail", "#pause-queue", "Pause the whole queue mail?"},
		{"doctor", "doctor?queue=exports", "", "Fix it"},
		{"new", "new?queue=mail", "", "Arguments"},
		{"find", "find?id=none", "", "No queue has this job"},
	} {
		kafkatest.Eventually(t, screen.name+" shows "+screen.shows, func() bool {
			if browser.Open(address + screen.route); screen.follow != "" {
				browser.Follow(screen.follow)
			}
			return strings.Contains(browsertest.Evaluate[string](browser, "document.body.innerText"), screen.shows)
		})
		for _, width := range []int64{1360, 850, 360} {
			browser.Emulate(width, 900, "light")
			if over := browsertest.Evaluate[int](browser, "document.documentElement.scrollWidth - innerWidth"); over > 0 {
				t.Errorf("%s is %d pixels too wide for a window of %d", screen.name, over, width)
			}
			for _, scheme := range []string{"light", "dark"} {
				if *screenshots != "" {
					browser.Emulate(width, map[int64]int64{1360: 740, 850: 900, 360: 1200}[width], scheme)
					kafkatest.Must(t, os.WriteFile(filepath.Join(*screenshots, fmt.Sprintf("%s-%d-%s.png", screen.name, width, scheme)), browser.Screenshot(), 0o644))
				}
			}
		}
	}
}
