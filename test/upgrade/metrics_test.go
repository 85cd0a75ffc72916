package upgrade

import (
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/shareq-go/shareq/internal/kafkatest"
)

// awaitMetric returns the program's page of metrics, once a line of it begins with a match of the pattern.
func (p *process) awaitMetric(pattern string) string {
	p.t.Helper()
	var page []byte
	awaited := regexp.MustCompile("(?m)^" + pattern)
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	kafkatest.Eventually(p.t, pattern+" is served", func() bool {
		response, err := client.Get("http://" + p.address + "/metrics")
		if err != nil {
			return false
		}
		defer response.Body.Close()
		page, err = io.ReadAll(response.Body)
		return err == nil && awaited.Match(page)
	})
	return string(page)
}

// series lists the type of each metric on a page, and each series with its labels.
func series(page, prefix string) (names []string) {
	for line := range strings.Lines(page) {
		if strings.HasPrefix(line, "# TYPE ") {
			names = append(names, prefix+line)
		} else if !strings.HasPrefix(line, "#") {
			names = append(names, prefix+line[:strings.LastIndex(line, " ")])
		}
	}
	return names
}

func TestEveryReleasedMetricIsKept(t *testing.T) {
	s := newShell(t).withQueue(released)
	late := []string{"shareq_stats_backlog{", "shareq_bulk_size_count{"} // a worker has all others from its start
	if os.Getenv("SHAREQ_TEST_POSTGRESQL") != "" {
		s, _ = s.withOutbox()
		late = append(late, "shareq_outbox_rows")
	}
	metricsOf := func(v version) []string {
		worker, stats := s.start(v.features, "healed"), s.start(v.command, "stats", "--listen")
		defer worker.stop()
		defer stats.stop()
		s.enqueue(v, "bulk", "job", "a")
		var ofWorker string
		for _, name := range late {
			ofWorker = worker.awaitMetric(name)
		}
		return append(series(ofWorker, ""), series(stats.awaitMetric("shareq_stats_dead_letters{"), "of the command: ")...)
	}
	checkKept(t, 100, metricsOf(released), metricsOf(current))
}
