package web

import (
	"fmt"
	"strings"
	"time"
)

// A chart's coordinates, as in its template. It spans at least shortestChart.
const chartWidth, chartHeight, shortestChart = 300, 60, 20 * time.Second

// chart is one figure over the last minutes.
type chart struct {
	Label, Class string
	Now, Peak    string
	Span         time.Duration
	Line, Area   string // SVG points; empty until there are two
}

type point struct {
	at    time.Time
	value float64
}

// Charts returns the throughput and the backlog.
func (s queueState) Charts() []chart {
	var rates, backlogs []point
	for i, sample := range s.samples {
		if rate, span := throughput(s.samples[:i+1], rateWindow); span > 0 {
			rates = append(rates, point{sample.at, rate})
		}
		if sample.Backlog() >= 0 {
			backlogs = append(backlogs, point{sample.at, float64(sample.Backlog())})
		}
	}
	return []chart{draw("Jobs a second", "throughput", rates), draw("Backlog", "backlog", backlogs)}
}

func draw(label, class string, points []point) chart {
	c := chart{Label: label, Class: class, Now: "–"}
	if len(points) == 0 {
		return c
	}
	last, peak := points[len(points)-1], 0.0
	for _, p := range points {
		peak = max(peak, p.value)
	}
	c.Now, c.Peak, c.Span = amount(last.value), amount(peak), max(shortestChart, last.at.Sub(points[0].at))
	if len(points) == 1 {
		return c
	}
	x := func(p point) float64 { return chartWidth * (1 - float64(last.at.Sub(p.at))/float64(c.Span)) }
	var line strings.Builder
	for _, p := range points {
		fmt.Fprintf(&line, "%.1f,%.1f ", x(p), chartHeight-1-(chartHeight-6)*p.value/max(peak, 1))
	}
	c.Line = line.String()
	c.Area = fmt.Sprintf("%.1f,%d %s%d,%d", x(points[0]), chartHeight, c.Line, chartWidth, chartHeight)
	return c
}
