package main

import (
	"encoding/json"
	"math"
	"slices"
	"testing"
	"time"
)

func TestQuantile(t *testing.T) {
	for _, c := range []struct {
		values  []float64
		q, want float64
	}{
		{[]float64{7}, 0.99, 7},
		{[]float64{9, 1, 2}, 0.5, 2},
		{[]float64{9, 1, 4, 2}, 0.5, 3},
		{[]float64{100, 0}, 0.99, 99},
		{[]float64{3, 5}, 1, 5},
	} {
		if got := quantile(c.values, c.q); got != c.want {
			t.Errorf("quantile(%v, %v) = %v, want %v", c.values, c.q, got, c.want)
		}
	}
}

func TestNumber(t *testing.T) {
	for v, want := range map[float64]string{0: "0", 0.012345: "0.0123", 97.06: "97.1", 999.7: "1,000", 345_678: "346,000", 1_234_567: "1,230,000", math.NaN(): "–"} {
		if got := number(v); got != want {
			t.Errorf("number(%v) = %q, want %q", v, got, want)
		}
	}
}

func TestThroughputCountsOnlyTheInterval(t *testing.T) {
	from := reading{at: time.Unix(10, 0), confirmed: 500, cpu: time.Second, machineCPU: time.Minute}
	to := reading{at: time.Unix(12, 0), confirmed: 1500, cpu: 1100 * time.Millisecond, machineCPU: 61 * time.Second}
	if f := throughput(from, to); f[rate] != 500 || f[processCPU] != 100 || f[machineCPU] != 1000 {
		t.Errorf("got %v", f)
	}
}

func TestTargetsCompareMediansWithTheBestRival(t *testing.T) {
	r := results{
		{"w", shareqEntrant}: {{rate: 900, medianWait: 1}, {rate: 300, medianWait: 3}, {rate: 100, medianWait: 4}},
		{"w", peers[0]}:      {{rate: 10, medianWait: 2}},
		{"w", peers[1]}:      {{rate: 20, medianWait: 6}},
	}
	for _, c := range []struct {
		target
		value float64
		want  string
	}{
		{target{"w", shareqEntrant, "", rate, atLeast, 15, peers}, 15, "met"},
		{target{"w", shareqEntrant, "", rate, above, 15, peers}, 15, "**missed**"},
		{target{"w", shareqEntrant, "", medianWait, atMost, 1.5, peers}, 1.5, "met"},
		{target{"w", shareqEntrant, "", medianWait, under, 1.5, peers}, 1.5, "**missed**"},
		{target{"w", shareqEntrant, "", medianWait, under, 4, nil}, 3, "met"},
		{target{"w", shareqEntrant, "", rate, atLeast, 1, slices.Concat(peers, bareLoop)}, math.NaN(), "not measured"},
		{target{"w", shareqEntrant, "", memory, under, 64, nil}, math.NaN(), "not measured"},
	} {
		value := c.measured(r)
		if got := c.verdict(value); got != c.want || number(value) != number(c.value) {
			t.Errorf("%+v: %v is %s", c, value, got)
		}
	}
}

func TestEveryTargetCanBeMeasured(t *testing.T) {
	all := workloads(1)
	for _, target := range targets {
		entrants := all[slices.IndexFunc(all, func(w workload) bool { return w.name == target.workload })].entrants
		for _, e := range slices.Concat(shareqAlone, target.rivals) {
			if !slices.Contains(entrants, e) {
				t.Errorf("%s does not run %s", target.workload, e.title())
			}
		}
	}
}

func TestBacklog(t *testing.T) {
	var millis int
	for _, args := range (backlog{usual: 10 * time.Millisecond, slow: time.Second}).slice(500_000, 500_200) {
		millis += args.SleepMillis
		if encoded, err := json.Marshal(args); err != nil || len(encoded) < 90 || len(encoded) > 110 {
			t.Fatalf("%s is not about 100 bytes: %v", encoded, err)
		}
	}
	if want := 198*10 + 2*1000; millis != want {
		t.Errorf("200 jobs take %d ms, want %d", millis, want)
	}
}
