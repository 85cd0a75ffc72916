package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/shareq-go/shareq/bench/internal/job"
)

// system is a folder in workers/.
type system string

const (
	shareqSystem system = "shareq"
	bareSystem   system = "bare"
	kgoSystem    system = "kgo"
	javaSystem   system = "java"
	riverSystem  system = "river"
	asynqSystem  system = "asynq"
	dbosSystem   system = "dbos"

	baselineSystem system = "baseline" // shareq's worker at the commit that -baseline names
)

var (
	systems = []system{shareqSystem, bareSystem, kgoSystem, javaSystem, riverSystem, asynqSystem, dbosSystem}
	titles  = map[system]string{
		shareqSystem: "shareq", bareSystem: "bare kgo", kgoSystem: "kgo consumer",
		javaSystem: "Java consumer", riverSystem: "River", asynqSystem: "Asynq", dbosSystem: "DBOS", baselineSystem: "shareq at the baseline",
	}
)

func (s system) isShareq() bool { return s == shareqSystem || s == baselineSystem }

func (s system) onKafka() bool { return s != riverSystem && s != asynqSystem && s != dbosSystem }

// entrant is a system with its settings for one workload.
type entrant struct {
	system            system
	pollRecords       int
	pollMillis        int  // of DBOS
	workers           int  // 0 is one, and not worth saying
	queues            int  // that shareq's one pool works; 0 is one
	fastJSON, wrapped bool // as in job.Spec
	sealed            bool // shareq's backlog is
	keyed             bool // a bare producer gives its records the key and headers that shareq does
}

func (e entrant) variant() string {
	switch {
	case e.fastJSON:
		e.fastJSON = false
		return e.variant() + " with go-json"
	case e.sealed:
		return " sealed"
	case e.wrapped:
		return " with a middleware"
	case e.pollRecords > 0:
		return " at " + number(float64(e.pollRecords)) + " a poll"
	case e.pollMillis > 0:
		return fmt.Sprintf(" polling every %d ms", e.pollMillis)
	case e.keyed:
		return " with keys and headers"
	case e.queues > 0:
		return fmt.Sprintf(" on %d queues", e.queues)
	case e.workers > 0:
		return fmt.Sprint(" x", e.workers)
	}
	return ""
}

// isBareLoop reports whether the entrant can fetch from one broker only.
func (e entrant) isBareLoop() bool { return e.system == bareSystem && e.pollRecords > 0 }

func (e entrant) title() string { return titles[e.system] + e.variant() }

const (
	slots = 100

	defaultPoll = 500            // of kgo and Java
	windowPoll  = 2000           // all that one partition hands out at once
	widestPoll  = 8 * windowPoll // all that the topic does
)

func polling(s system, sizes ...int) (entrants []entrant) {
	for _, size := range sizes {
		entrants = append(entrants, entrant{system: s, pollRecords: size})
	}
	return entrants
}

var (
	shareqEntrant = entrant{system: shareqSystem}
	shareqAlone   = []entrant{shareqEntrant}
	fourQueues    = entrant{system: shareqSystem, queues: 4}
	shareqFast    = entrant{system: shareqSystem, fastJSON: true}
	kgoFast       = entrant{system: kgoSystem, pollRecords: widestPoll, fastJSON: true}
	shareqSealed  = entrant{system: shareqSystem, sealed: true}
	shareqWrapped = entrant{system: shareqSystem, wrapped: true}
	peers         = []entrant{{system: riverSystem}, {system: asynqSystem}}
	dbosPollers   = []entrant{{system: dbosSystem, pollMillis: 1}, {system: dbosSystem, pollMillis: 20}}
	riverAlone    = peers[:1]
	bareProducer  = []entrant{{system: bareSystem}}
	keyedProducer = []entrant{{system: bareSystem, keyed: true}}
	bareLoop      = polling(bareSystem, windowPoll)
	bareLoops     = polling(bareSystem, windowPoll, widestPoll)
	kgoLoops      = polling(kgoSystem, windowPoll, widestPoll)
	javaLoops     = polling(javaSystem, windowPoll, widestPoll)
	javaDefault   = polling(javaSystem, defaultPoll)
	kgoDefault    = polling(kgoSystem, defaultPoll)
	kgoWidest     = polling(kgoSystem, widestPoll)
)

type workload struct {
	name, heading string
	measure       func(context.Context, trial) (figures, error)
	entrants      []entrant
	slots         int
	backlog       backlog
	peerJobs      int           // the backlog of the systems that are not on Kafka, where it is smaller
	producesOnly  bool          // it measures this process, and starts no worker
	timed         bool          // jobs carry the time of their enqueue
	interval      time.Duration // between paced jobs; 0 is paceInterval
	feature       job.Feature
	outbox        bool // shareq's jobs go through PostgreSQL
	timesStart    bool
	once          bool // too long to repeat
}

func (w workload) backlogOf(s system) backlog {
	l := w.backlog
	if !s.onKafka() && w.peerJobs > 0 {
		l.jobs = w.peerJobs
	}
	return l
}

// workloads returns them all, with the no-op backlogs multiplied by scale.
func workloads(scale float64) []workload {
	scaled := func(jobs float64) int { return max(int(jobs*scale), 1) }
	const short = 10 * time.Millisecond
	var crews []entrant
	for workers := 1; workers <= 16; workers *= 2 {
		crews = append(crews, entrant{system: shareqSystem, workers: workers})
	}
	return []workload{{
		name: "noop", heading: "A backlog of no-op jobs, 100 slots", measure: drain,
		slots: slots, backlog: backlog{jobs: scaled(1e6), partitions: 8}, peerJobs: scaled(30_000),
		entrants: slices.Concat(shareqAlone, []entrant{shareqFast}, bareLoops, kgoLoops, []entrant{kgoFast}, javaLoops, peers),
	}, {
		name: "enqueue-many", heading: "Enqueue, 5,000 at once from 4 goroutines", measure: enqueueMany, producesOnly: true,
		backlog:  backlog{partitions: 8},
		entrants: slices.Concat(shareqAlone, bareProducer, keyedProducer, peers),
	}, {
		name: "enqueue-one", heading: "Enqueue, one at a time from 100 goroutines", measure: enqueueOne, producesOnly: true,
		backlog:  backlog{partitions: 8},
		entrants: slices.Concat(shareqAlone, bareProducer, keyedProducer, peers),
	}, {
		name: "raw", heading: "The no-op backlog as bytes, 500 to a call of HandleMany", measure: drain,
		slots: slots, backlog: backlog{jobs: scaled(1e6), partitions: 8}, feature: job.Raw,
		entrants: slices.Concat(shareqAlone, []entrant{shareqWrapped}, bareLoops),
	}, {
		name: "queues", heading: "The no-op backlog in one queue, and in four that share a pool", measure: drain,
		slots: slots, backlog: backlog{jobs: scaled(1e6), partitions: 8},
		entrants: []entrant{shareqEntrant, fourQueues},
	}, {
		name: "sealed", heading: "The no-op backlog, plain and sealed", measure: drain,
		slots: slots, backlog: backlog{jobs: scaled(1e6), partitions: 8},
		entrants: []entrant{shareqEntrant, shareqSealed},
	}, {
		name: "retry", heading: "Every job fails once and waits 2 s", measure: drain,
		slots: slots, backlog: backlog{jobs: scaled(300_000), partitions: 8}, peerJobs: scaled(60_000), feature: job.FailOnce,
		entrants: slices.Concat(shareqAlone, peers),
	}, {
		name: "delayed", heading: "Delayed jobs that are all due at once", measure: drainDelayed,
		slots: slots, backlog: backlog{jobs: scaled(300_000), partitions: 8}, feature: job.Delay,
		entrants: slices.Concat(shareqAlone, peers),
	}, {
		name: "unique", heading: "Unique jobs, enqueued and worked", measure: enqueueAndDrain,
		slots: slots, backlog: backlog{jobs: scaled(200_000), partitions: 8}, peerJobs: scaled(30_000), feature: job.Unique,
		entrants: slices.Concat(shareqAlone, peers),
	}, {
		name: "tracked", heading: "No-op jobs, shareq's with a status", measure: drain,
		slots: slots, backlog: backlog{jobs: scaled(300_000), partitions: 8}, peerJobs: scaled(30_000), feature: job.Status,
		entrants: slices.Concat(shareqAlone, peers),
	}, {
		name: "mixed", heading: "Jobs of 10 ms, one in a hundred of 1 s, 100 slots", measure: steady,
		slots: slots, backlog: backlog{jobs: 100_000, partitions: 8, usual: short, slow: time.Second}, peerJobs: 35_000,
		entrants: slices.Concat(shareqAlone, kgoDefault, kgoWidest, javaDefault, peers),
	}, {
		name: "mixed-one", heading: "The same jobs on one partition", measure: steady,
		slots: slots, backlog: backlog{jobs: 100_000, partitions: 1, usual: short, slow: time.Second},
		entrants: slices.Concat(shareqAlone, polling(kgoSystem, windowPoll)),
	}, {
		name: "latency", heading: "Enqueue to start at 200 jobs a second", measure: latency,
		slots: slots, backlog: backlog{partitions: 8}, timed: true,
		entrants: slices.Concat(shareqAlone, bareLoop, peers),
	}, {
		name: "limit", heading: "No-op jobs, shareq's under a limit over 1,000 keys that does not bind", measure: drainThroughGates,
		slots: slots, backlog: backlog{jobs: scaled(200_000), partitions: 8}, peerJobs: scaled(30_000), feature: job.Limit,
		entrants: slices.Concat(shareqAlone, riverAlone),
	}, {
		name: "fair", heading: "No-op jobs, shareq's of 1,000 tenants in a fair queue", measure: drainThroughGates,
		slots: slots, backlog: backlog{jobs: scaled(200_000), partitions: 8}, peerJobs: scaled(30_000), feature: job.Fair,
		entrants: slices.Concat(shareqAlone, riverAlone),
	}, {
		name: "limit-latency", heading: "Enqueue to start under that limit, at 200 jobs a second", measure: latency,
		slots: slots, backlog: backlog{partitions: 8}, timed: true, feature: job.Limit,
		entrants: shareqAlone,
	}, {
		name: "steps", heading: "Jobs of three steps that do nothing", measure: drainSteps,
		slots: slots, backlog: backlog{jobs: scaled(100_000), partitions: 8}, peerJobs: scaled(10_000), feature: job.Steps,
		entrants: slices.Concat(shareqAlone, dbosPollers),
	}, {
		name: "steps-latency", heading: "Enqueue to the status of their end, at 200 jobs a second", measure: latencyToEnd,
		slots: slots, backlog: backlog{partitions: 8}, feature: job.Steps,
		entrants: shareqAlone,
	}, {
		name: "steps-latency-50", heading: "The same at 50 jobs a second, one run", measure: latencyToEnd,
		slots: slots, backlog: backlog{partitions: 8}, feature: job.Steps, interval: 20 * time.Millisecond, once: true,
		entrants: shareqAlone,
	}, {
		name: "steps-crew", heading: "Those jobs on 1, 4 and 16 workers, one run", measure: drainSteps,
		slots: slots, backlog: backlog{jobs: scaled(100_000), partitions: 8}, feature: job.Steps, once: true,
		entrants: []entrant{crews[0], crews[2], crews[4]},
	}, {
		name: "signal-latency", heading: "A signal's sending to its waiting job's handler, at 200 a second", measure: signalLatency,
		slots: slots, backlog: backlog{partitions: 8}, feature: job.Signal,
		entrants: shareqAlone,
	}, {
		name: "sleeping", heading: "Jobs that do a step and then sleep for a day, one run", measure: drainThroughGates,
		slots: slots, backlog: backlog{jobs: scaled(1e6), partitions: 8}, feature: job.Sleep, once: true,
		entrants: shareqAlone,
	}, {
		name: "outbox", heading: "A backlog of no-op jobs in PostgreSQL, shareq's in an outbox", measure: drainOutbox,
		slots: slots, backlog: backlog{jobs: scaled(200_000), partitions: 8}, peerJobs: scaled(30_000), outbox: true,
		entrants: slices.Concat(shareqAlone, riverAlone),
	}, {
		name: "outbox-latency", heading: "A transaction's start to its job's, through the outbox, at 200 a second", measure: latency,
		slots: slots, backlog: backlog{partitions: 8}, timed: true, outbox: true,
		entrants: shareqAlone,
	}, {
		name: "start", heading: "Process start to first job, new group", measure: startUp,
		slots: slots, backlog: backlog{jobs: 100, partitions: 8}, timesStart: true,
		entrants: slices.Concat(shareqAlone, bareLoop, javaDefault, peers),
	}, {
		name: "idle", heading: "An idle worker", measure: idle,
		slots: slots, backlog: backlog{jobs: 100, partitions: 8},
		entrants: shareqAlone,
	}, {
		name: "scaling", heading: "1 to 16 workers of 10 slots on one partition, jobs of 10 ms, one run", measure: steady,
		slots: 10, backlog: backlog{jobs: 300_000, partitions: 1, usual: short, slow: short}, once: true,
		entrants: crews,
	}, {
		name: "noop-10x", heading: "Ten times the no-op backlog, one run", measure: drain,
		slots: slots, backlog: backlog{jobs: scaled(1e7), partitions: 8}, once: true,
		entrants: shareqAlone,
	}}
}

// warmUp gets the broker's paths for small fetches, large fetches and small writes compiled.
func warmUp(scale float64, nodes int) []workload {
	all := workloads(scale)
	fetches, writes := all[0], all[2]
	fetches.entrants, writes.entrants = polling(bareSystem, 100, windowPoll, widestPoll), slices.Repeat(bareProducer, 3)
	if nodes > 1 {
		fetches.entrants = slices.Repeat(shareqAlone, 3)
	}
	return []workload{fetches, writes}
}
