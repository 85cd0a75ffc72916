package main

import (
	"encoding/json"
	"fmt"
	"math"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/model"

	"github.com/shareq-go/shareq/internal/kafkatest"
)

const docs = "../../docs/"

func tool(t *testing.T, name string, args ...string) *exec.Cmd {
	t.Helper()
	if _, err := exec.LookPath(name); err != nil && os.Getenv("CI") == "true" {
		t.Fatal(err)
	} else if err != nil {
		t.Skip(err)
	}
	return exec.CommandContext(t.Context(), name, args...)
}

func promtool(t *testing.T, input string, args ...string) {
	t.Helper()
	cmd := tool(t, "promtool", args...)
	cmd.Stdin = strings.NewReader(input)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("promtool %v: %v\n%s", args, err, out)
	}
}

func readDoc(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(docs + name)
	kafkatest.Must(t, err)
	return string(text)
}

func captures(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	slices.Sort(found)
	return slices.Compact(found)
}

func TestEveryAlertFiresInARuleTest(t *testing.T) {
	promtool(t, "", "check", "config", "--syntax-only", "prometheus.yml")
	promtool(t, "", "check", "rules", docs+"alerts.yml")
	promtool(t, "", "test", "rules", docs+"alerts_test.yml")
	alerts := captures(`- alert: (\w+)`, readDoc(t, "alerts.yml"))
	fired := captures(`alertname: (\w+)\s+eval_time: \w+\s+exp_alerts:\s+- exp_labels`, readDoc(t, "alerts_test.yml"))
	if len(alerts) == 0 || !slices.Equal(alerts, fired) {
		t.Errorf("the alerts are %v, and the tests fire %v", alerts, fired)
	}
}

// server is a real Prometheus.
type server struct{ address string }

func startPrometheus(t *testing.T, targets ...string) server {
	dir, s := t.TempDir(), server{freeAddress(t)}
	rules, err := filepath.Abs(docs + "alerts.yml")
	kafkatest.Must(t, err)
	config := fmt.Sprintf("global: {scrape_interval: 2s, evaluation_interval: 2s}\nrule_files: [%q]\n"+
		"scrape_configs: [{job_name: shareq, static_configs: [{targets: ['%s']}]}]", rules, strings.Join(targets, "', '"))
	kafkatest.Must(t, os.WriteFile(dir+"/prometheus.yml", []byte(config), 0o600))
	start(t, tool(t, "prometheus", "--config.file="+dir+"/prometheus.yml", "--storage.tsdb.path="+dir+"/data", "--web.listen-address="+s.address))
	return s
}

// query returns the values of a query that are numbers.
func (s server) query(expr string) (values []float64, err error) {
	var answer struct{ Data struct{ Result model.Vector } }
	page := get(s.address, "/api/v1/query?query="+url.QueryEscape(expr))
	if json.Unmarshal([]byte(page), &answer) != nil {
		return nil, fmt.Errorf("%s: %s", expr, page)
	}
	for _, sample := range answer.Data.Result {
		if !math.IsNaN(float64(sample.Value)) {
			values = append(values, float64(sample.Value))
		}
	}
	return values, nil
}

// await waits until each query has returned data.
func (s server) await(t *testing.T, queries ...string) {
	t.Helper()
	var problem error
	defer func() {
		if len(queries) > 0 {
			t.Errorf("no data for:\n%s\nthe last error: %v", strings.Join(queries, "\n"), problem)
		}
	}()
	kafkatest.Eventually(t, "every query returns data", func() bool {
		time.Sleep(500 * time.Millisecond) // nothing changes between scrapes
		queries = slices.DeleteFunc(queries, func(expr string) bool {
			values, err := s.query(expr)
			if err != nil {
				problem = err
			}
			return len(values) > 0
		})
		return len(queries) == 0
	})
}

// dashboardQueries returns the dashboard's queries as Grafana would send them for one queue.
func dashboardQueries(t *testing.T, queue string) (queries []string) {
	var dashboard struct {
		Panels     []struct{ Targets []struct{ Expr string } }
		Templating struct {
			List []struct{ Type, Query string }
		}
	}
	text := readDoc(t, "grafana-dashboard.json")
	kafkatest.Must(t, json.Unmarshal([]byte(text), &dashboard))
	fill := strings.NewReplacer("$queue", queue, "$group", ".+", "$__rate_interval", "1m", "$__range", "1h").Replace
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, fill(target.Expr))
		}
	}
	if want := strings.Count(text, `"expr"`); len(queries) != want || want == 0 {
		t.Fatalf("found %d of the dashboard's %d queries", len(queries), want)
	}
	labelValues := regexp.MustCompile(`^label_values\((.+), (\w+)\)$`)
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			queries = append(queries, labelValues.ReplaceAllString(fill(variable.Query), `$1 unless on ($2) vector(0)`))
		}
	}
	return queries
}

func TestPrometheusAnswersEveryDashboardQuery(t *testing.T) {
	t.Parallel()
	tool(t, "prometheus")
	d := deploy(t)
	first, firstAddress := d.startService()
	second, secondAddress := d.startService()
	statsAddress := freeAddress(t)
	start(t, d.command("shareq", "stats", d.mail, "--listen", statsAddress))
	start(t, d.command("service", "load"))
	prometheus := startPrometheus(t, firstAddress, secondAddress, statsAddress)

	// The service has no outbox, whose own tests look for its names.
	ofOutbox := func(query string) bool { return strings.Contains(query, "shareq_outbox") }
	prometheus.await(t, append(slices.DeleteFunc(dashboardQueries(t, d.mail), ofOutbox),
		`rate(shareq_jobs_total{outcome="failed"}[1m]) > 0`,
		`ALERTS{alertname="ShareqDeadLetters", alertstate="firing", reason="permanent"}`,
		`queue_group:shareq_demand:jobs{queue="`+d.reports+`"} > 0`, // from workers alone
		`count(shareq_stats_backlog{queue="`+d.mail+`"}) == 3`,      // one name and one set of labels
	)...)

	// A misspelt name in a rule, or on one side of an `or`, would go unnoticed.
	var used []string
	for _, name := range captures(`\b(shareq_\w+)[^:\w]`, readDoc(t, "alerts.yml")+readDoc(t, "grafana-dashboard.json")) {
		used = append(used, name+`{queue="`+d.mail+`"}`)
	}
	prometheus.await(t, slices.DeleteFunc(used, ofOutbox)...)

	for _, address := range []string{firstAddress, statsAddress} {
		page := get(address, "/metrics")
		promtool(t, page, "check", "metrics")
		for _, name := range captures(`# TYPE (shareq_\w+)`, page) {
			if !strings.Contains(readDoc(t, "metrics.md"), "`"+name+"`") {
				t.Errorf("docs/metrics.md lacks %s", name)
			}
		}
	}

	kafkatest.Must(t, first.Process.Kill())
	kafkatest.Must(t, second.Process.Kill())
	prometheus.await(t, `queue_group:shareq_demand:jobs{queue="`+d.mail+`"} > 50 unless on () shareq_slots`)
}
