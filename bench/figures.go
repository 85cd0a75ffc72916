package main

import (
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/shareq-go/shareq/bench/internal/job"
)

// metric is a column's heading.
type metric string

const (
	rate        metric = "Jobs/s"
	slotsBusy   metric = "Slots busy, %"
	medianWait  metric = "Median, ms"
	p99Wait     metric = "p99, ms"
	firstJob    metric = "First job, s"
	idleCPU     metric = "CPU, % of a core"
	processCPU  metric = "Process CPU, µs/job"
	machineCPU  metric = "Machine CPU, µs/job"
	allocations metric = "Allocations/job"
	readBack    metric = "Read back, bytes/job"
	memory      metric = "Peak resident, MiB"
)

var columns = []metric{rate, slotsBusy, medianWait, p99Wait, firstJob, idleCPU, processCPU, machineCPU, allocations, readBack, memory}

func (m metric) higherIsBetter() bool { return m == rate || m == slotsBusy }

// figures is the result of one run.
type figures map[metric]float64

// reading is the totals of all of a run's processes at one moment.
type reading struct {
	at                    time.Time
	confirmed, readBack   int64
	busy, cpu, machineCPU time.Duration
	allocations           uint64
	waits                 []time.Duration
}

func (r *reading) add(s job.Sample, cpu time.Duration) {
	if at := time.Unix(0, s.At); at.After(r.at) {
		r.at = at
	}
	r.confirmed += s.Confirmed
	r.readBack += s.ReadBack
	r.busy += s.Busy
	r.cpu += cpu
	r.allocations += s.Allocations
	r.waits = append(r.waits, s.Waits...)
}

func throughput(from, to reading) figures {
	jobs := float64(to.confirmed - from.confirmed)
	return figures{
		rate:       jobs / to.at.Sub(from.at).Seconds(),
		processCPU: float64((to.cpu - from.cpu).Microseconds()) / jobs,
		machineCPU: float64((to.machineCPU - from.machineCPU).Microseconds()) / jobs,
	}
}

func figuresOfWaits(waits []time.Duration) figures {
	var millis []float64
	for _, wait := range waits {
		millis = append(millis, wait.Seconds()*1000)
	}
	return figures{medianWait: quantile(millis, 0.5), p99Wait: quantile(millis, 0.99)}
}

// nextLook is a third of the time that a backlog still needs, so that a worker is
// rarely disturbed and its end is still seen within milliseconds.
func nextLook(first, last reading, jobs int64) time.Duration {
	left := last.at.Sub(first.at)
	if last.confirmed > 0 {
		left = time.Duration(float64(left) * float64(jobs-last.confirmed) / float64(last.confirmed))
	}
	return min(max(left/3, 3*time.Millisecond), 200*time.Millisecond)
}

// quantile interpolates between neighbours. It is NaN if there are no values.
func quantile(values []float64, q float64) float64 {
	if len(values) == 0 {
		return math.NaN()
	}
	sorted := slices.Sorted(slices.Values(values))
	below, fraction := math.Modf(q * float64(len(sorted)-1))
	low, high := sorted[int(below)], sorted[min(int(below)+1, len(sorted)-1)]
	return low + fraction*(high-low)
}

// number gives three significant digits.
func number(v float64) string {
	if math.IsNaN(v) {
		return "–"
	}
	v, _ = strconv.ParseFloat(strconv.FormatFloat(v, 'g', 3, 64), 64)
	text := strconv.FormatFloat(v, 'f', -1, 64)
	for i := len(text) - 3; v >= 1000 && i > 0; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

// row is one line of a workload's table.
type row struct {
	workload string
	entrant
}

// results holds every run's figures.
type results map[row][]figures

func (r results) values(at row, m metric) (values []float64) {
	for _, f := range r[at] {
		if v, ok := f[m]; ok {
			values = append(values, v)
		}
	}
	return values
}

func (r results) median(at row, m metric) float64 { return quantile(r.values(at, m), 0.5) }

// best is the best median among the entrants, or NaN unless all were measured.
func (r results) best(workload string, m metric, entrants ...entrant) float64 {
	medians := make([]float64, len(entrants))
	for i, e := range entrants {
		medians[i] = r.median(row{workload, e}, m)
	}
	if m.higherIsBetter() {
		return slices.Max(medians)
	}
	return slices.Min(medians)
}
