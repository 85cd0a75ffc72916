package outbox

import (
	"context"
	"database/sql"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

const scrapeTimeout = 3 * time.Second

var (
	oldestDesc = prometheus.NewDesc("shareq_outbox_oldest_row_age_seconds", "Age of the first row that waits for a relay; 0 if none does.", nil, nil)
	rowsDesc   = prometheus.NewDesc("shareq_outbox_rows", "Rows in the outbox, which wait or were refused.", []string{"state"}, nil)
)

// metrics asks the database at each scrape, so its gauges move while a round is stuck.
type metrics struct {
	dialect           Dialect
	db                *sql.DB
	relayed, failures prometheus.Counter
}

func newMetrics(d Dialect, db *sql.DB) *metrics {
	return &metrics{
		dialect: d, db: db,
		relayed:  prometheus.NewCounter(prometheus.CounterOpts{Name: "shareq_outbox_relayed_jobs_total", Help: "Jobs that this relay has enqueued and deleted."}),
		failures: prometheus.NewCounter(prometheus.CounterOpts{Name: "shareq_outbox_failures_total", Help: "Failed tries at the database or at a topic."}),
	}
}

func (m *metrics) Describe(descs chan<- *prometheus.Desc) {
	descs <- m.relayed.Desc()
	descs <- m.failures.Desc()
	descs <- oldestDesc
	descs <- rowsDesc
}

// Collect leaves out a gauge that the database does not give in time.
func (m *metrics) Collect(series chan<- prometheus.Metric) {
	series <- m.relayed
	series <- m.failures
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	age := m.dialect.choose("extract(epoch FROM clock_timestamp() - created_at)", "timestampdiff(microsecond, created_at, utc_timestamp(3)) / 1e6")
	var oldest, rows, refused float64
	if m.db.QueryRowContext(ctx, "SELECT coalesce((SELECT "+age+" FROM shareq_outbox WHERE refused IS NULL ORDER BY id LIMIT 1), 0)").Scan(&oldest) == nil {
		series <- prometheus.MustNewConstMetric(oldestDesc, prometheus.GaugeValue, oldest)
	}
	if m.db.QueryRowContext(ctx, "SELECT count(*), count(refused) FROM shareq_outbox").Scan(&rows, &refused) == nil {
		series <- prometheus.MustNewConstMetric(rowsDesc, prometheus.GaugeValue, rows-refused, "waiting")
		series <- prometheus.MustNewConstMetric(rowsDesc, prometheus.GaugeValue, refused, "refused")
	}
}
