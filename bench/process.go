package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/shareq-go/shareq/bench/internal/job"
)

// build compiles a system's worker.
func (b *bench) build(ctx context.Context, s system) (err error) {
	cmd := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-o", filepath.Join(b.dir, "worker-"+string(s)))
	switch {
	case s == baselineSystem:
		source, err := b.exportBaseline(ctx)
		if err != nil {
			return err
		}
		cmd.Dir, s = filepath.Join(source, "bench"), shareqSystem
	case s == javaSystem:
		if b.classpath, err = output(exec.CommandContext(ctx, kafkaScript, "classpath")); err != nil {
			return err
		}
		_, err = output(exec.CommandContext(ctx, "javac", "-proc:none", "-cp", b.classpath, "-d", b.dir, "workers/java/Worker.java"))
		return err
	case s == shareqSystem && b.profiles != "":
		cmd.Args = append(cmd.Args, "-tags=profile")
	}
	cmd.Args = append(cmd.Args, "./workers/"+string(s))
	_, err = output(cmd)
	return err
}

// exportBaseline returns a folder with the repository's files at the baseline.
func (b *bench) exportBaseline(ctx context.Context) (string, error) {
	archive := filepath.Join(b.dir, "baseline.tar")
	if _, err := output(exec.CommandContext(ctx, "git", "-C", "..", "archive", "--prefix=baseline/", "--output", archive, "--end-of-options", b.baseline)); err != nil {
		return "", err
	}
	_, err := output(exec.CommandContext(ctx, "tar", "-xf", archive, "-C", b.dir))
	return filepath.Join(b.dir, "baseline"), err
}

// process is a running worker.
type process struct {
	cmd      *exec.Cmd
	requests io.WriteCloser
	samples  *json.Decoder
}

func (b *bench) launch(ctx context.Context, s system, spec job.Spec) (*process, error) {
	arg, err := json.Marshal(spec)
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, filepath.Join(b.dir, "worker-"+string(s)), string(arg))
	if s == javaSystem {
		cmd = exec.CommandContext(ctx, "java", "-XX:+UseParallelGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=error", "-cp", b.classpath+":"+b.dir, "Worker", string(arg))
	}
	cmd.Stderr = os.Stderr
	requests, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	samples, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	return &process{cmd, requests, json.NewDecoder(samples)}, cmd.Start()
}

// crew is the workers of one run.
type crew []*process

// awaitFirstJobs returns once every worker has started a job.
func (c crew) awaitFirstJobs() (reading, error) { return c.collect() }

func (c crew) read() (reading, error) {
	for _, p := range c {
		if _, err := io.WriteString(p.requests, "\n"); err != nil {
			return reading{}, fmt.Errorf("a worker has ended: %w", err)
		}
	}
	return c.collect()
}

func (c crew) collect() (total reading, err error) {
	for _, p := range c {
		var s job.Sample
		if err := p.samples.Decode(&s); err != nil {
			return total, fmt.Errorf("a worker has ended: %w", err)
		}
		cpu, err := cpuTime(p.cmd.Process.Pid)
		if err != nil {
			return total, err
		}
		total.add(s, cpu)
	}
	total.machineCPU, err = machineCPUTime()
	return total, err
}

// peakMemory returns the most MiB that any worker has had resident.
func (c crew) peakMemory() (peak float64, err error) {
	for _, p := range c {
		proc, err := procfs.NewProc(p.cmd.Process.Pid)
		if err != nil {
			return 0, err
		}
		status, err := proc.NewStatus()
		if err != nil {
			return 0, err
		}
		peak = max(peak, float64(status.VmHWM)/(1<<20))
	}
	return peak, nil
}

func (c crew) stop() (err error) {
	for _, p := range c {
		err = errors.Join(err, p.requests.Close(), p.cmd.Wait())
	}
	return err
}

// cpuTime reads the clock that clock_getcpuclockid(3) names. /proc counts only whole ticks.
func cpuTime(pid int) (time.Duration, error) {
	const schedulerClock = 2
	var t unix.Timespec
	err := unix.ClockGettime(int32(^pid<<3|schedulerClock), &t)
	return time.Duration(t.Nano()), err
}

func machineCPUTime() (time.Duration, error) {
	fs, err := procfs.NewDefaultFS()
	if err != nil {
		return 0, err
	}
	stat, err := fs.Stat()
	t := stat.CPUTotal
	return time.Duration((t.User + t.Nice + t.System + t.IRQ + t.SoftIRQ) * float64(time.Second)), err
}
