package main

import (
	"cmp"
	"fmt"
	"log"
	"slices"

	"github.com/shareq-go/shareq/test/workload"
)

// size is that of a worker's process.
type size struct{ heap, goroutines int64 }

func (s size) String() string {
	return fmt.Sprintf("%.1f MiB live, %d goroutines", float64(s.heap)/(1<<20), s.goroutines)
}

// sizeOf returns a percentile of the samples, for the worker where that is highest.
func sizeOf(events []workload.Event, percent int) (s size) {
	for worker := range uint8(workers) {
		samples := map[workload.EventType][]int64{}
		for _, e := range events {
			if e.Worker == worker && (e.Type == workload.HeapSample || e.Type == workload.GoroutineSample) {
				samples[e.Type] = append(samples[e.Type], e.Value)
			}
		}
		s = size{max(s.heap, percentile(samples[workload.HeapSample], percent)), max(s.goroutines, percentile(samples[workload.GoroutineSample], percent))}
	}
	return s
}

func checkFlat(what string, before, after size, factor float64) error {
	log.Printf("%s: %v; %v", what, before, after)
	if after.goroutines == 0 || float64(after.heap) > factor*float64(before.heap) || float64(after.goroutines) > factor*float64(before.goroutines) {
		return fmt.Errorf("a worker went from %v to %v, which is not within a factor of %v", before, after, factor)
	}
	return nil
}

func percentile[T cmp.Ordered](values []T, percent int) (value T) {
	if len(values) == 0 {
		return value
	}
	return slices.Sorted(slices.Values(values))[(len(values)-1)*percent/100]
}
