package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"github.com/shareq-go/shareq/bench/internal/probe"
)

// tap is a registry whose counters can be read singly. A whole scrape asks Kafka
// for the backlog, which would disturb the run and blur its end.
type tap struct {
	prometheus.Registerer
	counters []prometheus.Counter
}

func (t *tap) Register(c prometheus.Collector) error {
	all := make(chan prometheus.Metric)
	go func() {
		c.Collect(all)
		close(all)
	}()
	for series := range all {
		if counter, ok := series.(prometheus.Counter); ok {
			t.counters = append(t.counters, counter)
		}
	}
	return t.Registerer.Register(c)
}

// tally is the series that tell how many jobs are done.
type tally struct {
	accepted, passedOn, suspected, succeeded []prometheus.Counter

	waitsOnce bool // each job is also accepted on its way to a gate or a timer
}

// find returns the counters of a name that have a label with a value, or for "" all of them.
func (t *tap) find(name, label string) ([]prometheus.Counter, error) {
	found := slices.DeleteFunc(slices.Clone(t.counters), func(c prometheus.Counter) bool {
		return !strings.Contains(c.Desc().String(), "fqName: "+strconv.Quote(name)) ||
			(label != "" && !slices.ContainsFunc(read(c).GetLabel(), func(pair *dto.LabelPair) bool { return pair.GetValue() == label }))
	})
	if len(found) == 0 {
		return nil, fmt.Errorf("the worker has no prometheus.Counter %s with the label value %q", name, label)
	}
	return found, nil
}

func (t *tap) tally() (_ tally, err error) {
	find := func(name, label string) []prometheus.Counter {
		found, missing := t.find(name, label)
		err = errors.Join(err, missing)
		return found
	}
	counts := tally{
		accepted:  find("shareq_acknowledgements_total", "accept"),
		passedOn:  find("shareq_handoffs_total", "pass_on"),
		suspected: find("shareq_handoffs_total", "suspect"),
		succeeded: find("shareq_jobs_total", "succeeded"),
	}
	return counts, err
}

// confirmed counts the jobs that are both run and accepted. A job that is passed on
// is accepted once more than it runs, and a leased one is accepted before it ends.
func (t tally) confirmed() int64 {
	accepted, succeeded := sum(t.accepted)-sum(t.passedOn)-sum(t.suspected), sum(t.succeeded)
	if t.waitsOnce {
		accepted -= succeeded
	}
	return min(accepted, succeeded)
}

func sum(counters []prometheus.Counter) (total int64) {
	for _, c := range counters {
		total += int64(read(c).GetCounter().GetValue())
	}
	return total
}

func read(c prometheus.Counter) *dto.Metric {
	m := new(dto.Metric)
	probe.Check(c.Write(m))
	return m
}
