package main

import (
	"context"
	"fmt"
	"math"
	"os/exec"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/prometheus/procfs"
)

func tableRow(cells ...string) string { return "| " + strings.Join(cells, " | ") + " |\n" }

func tableHead(cells ...string) string {
	return tableRow(cells...) + strings.Repeat("|---", len(cells)) + "|\n"
}

// workloadTable gives medians, and the range of the first column.
func workloadTable(w workload, r results) string {
	shown := slices.DeleteFunc(slices.Clone(columns), func(m metric) bool {
		return !slices.ContainsFunc(w.entrants, func(e entrant) bool { return r.values(row{w.name, e}, m) != nil })
	})
	text := fmt.Sprintf("## %s (%s)\n\n", w.heading, w.name)
	if w.peerJobs > 0 {
		text += fmt.Sprintf("The backlog is %s jobs on Kafka, and %s for the others.\n\n", number(float64(w.backlog.jobs)), number(float64(w.peerJobs)))
	} else if w.backlog.jobs > 0 {
		text += fmt.Sprintf("The backlog is %s jobs.\n\n", number(float64(w.backlog.jobs)))
	}
	head := []string{"System", "Runs"}
	for _, m := range shown {
		head = append(head, string(m))
	}
	text += tableHead(head...)
	for _, e := range w.entrants {
		at := row{w.name, e}
		cells := []string{e.title(), fmt.Sprint(len(r[at]))}
		for i, m := range shown {
			cell := number(r.median(at, m))
			if values := r.values(at, m); i == 0 && len(values) > 1 {
				cell += fmt.Sprintf(" (%s to %s)", number(slices.Min(values)), number(slices.Max(values)))
			}
			cells = append(cells, cell)
		}
		text += tableRow(cells...)
	}
	return text + "\n"
}

func targetTable(chosen []workload, r results) string {
	text := "## shareq's targets\n\n" + tableHead("Workload", "Figure", "Target", "Measured", "Result")
	for _, t := range targets {
		if slices.ContainsFunc(chosen, func(w workload) bool { return w.name == t.workload }) {
			value := t.measured(r)
			text += tableRow(t.workload, t.what, string(t.relation)+" "+number(t.bound), number(value), t.verdict(value))
		}
	}
	for _, c := range comparisons {
		if ratio := c.measured(r); !math.IsNaN(ratio) {
			text += tableRow(c.workload, c.what, "none", number(ratio), "")
		}
	}
	return text + "\n"
}

func moduleVersion(path string) string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range info.Deps {
			if module.Path == path {
				return module.Version
			}
		}
	}
	return "(version unknown)"
}

func hardware() string {
	text := fmt.Sprintf("%d cores", runtime.NumCPU())
	if fs, err := procfs.NewDefaultFS(); err == nil {
		if cpus, err := fs.CPUInfo(); err == nil && len(cpus) > 0 {
			text += " of " + cpus[0].ModelName
		}
	}
	return text
}

// setUpTable states what ran, and what each server promises when it confirms a write.
func (b *bench) setUpTable(ctx context.Context) string {
	text := fmt.Sprintf("## Set-up\n\n%s, shared by servers and workers; %s. Figures are medians, with the range in brackets.\n\n", hardware(), runtime.Version())
	if b.profiles != "" {
		text += "shareq ran under the profiler, which costs it time and memory.\n\n"
	}
	text += tableHead("System", "Server", "Durability")
	if b.kafka != nil {
		server := "the broker given by -brokers"
		if !b.reused {
			libraries, _ := output(exec.CommandContext(ctx, kafkaScript, "classpath"))
			folders := strings.Split(strings.TrimSuffix(libraries, "/*"), "/")
			server = fmt.Sprintf("Kafka %s, warmed up; brokers: %d", folders[len(folders)-1], b.nodes)
		}
		text += tableRow("shareq, kgo "+moduleVersion("github.com/twmb/franz-go")+", Java",
			fmt.Sprintf("%s; backlogs in batches of up to %d bytes", server, b.batchBytes),
			fmt.Sprintf("acks=all, replicas: %d, no fsync: outlives the server's process, not its machine", min(b.nodes, 3)))
	}
	if b.pool != nil {
		version := "(version unknown)"
		_ = b.pool.QueryRow(ctx, "SELECT split_part(current_setting('server_version'), ' ', 1)").Scan(&version)
		text += tableRow("River "+moduleVersion("github.com/riverqueue/river")+", DBOS "+moduleVersion("github.com/dbos-inc/dbos-transact-golang"), "PostgreSQL "+version,
			strings.Join(postgresSettings, ", ")+": the last commits are lost with the server's process")
	}
	if b.redis != nil {
		text += tableRow("Asynq "+moduleVersion("github.com/hibiken/asynq"), "Redis "+b.redis.InfoMap(ctx, "server").Item("Server", "redis_version"),
			"no snapshots, no append-only file: everything is lost with the server's process")
	}
	return text
}
