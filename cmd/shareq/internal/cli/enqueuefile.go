package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/produce"
	"github.com/shareq-go/shareq/internal/wire"
)

const (
	mostBadLines = 20 // that are named

	// A chunk is confirmed before the next is sent, so a failure leaves one chunk in doubt.
	chunkJobs  = 2000
	chunkBytes = 1 << 20
)

type parseLine func(text []byte) (jobSpec, error)

// delivery says what became of each line.
type delivery struct {
	Jobs       int   `json:"jobs"`
	Enqueued   int   `json:"enqueued"`
	Refused    []int `json:"refused_lines,omitempty"`
	InDoubt    []int `json:"unconfirmed_lines,omitempty"`
	UnsentFrom int   `json:"unsent_from_line,omitempty"`
}

func (a *app) enqueueFile(ctx context.Context, p *producer, name string, parse parseLine) error {
	file, release, err := a.openTwice(ctx, name)
	if err != nil {
		return err
	}
	defer release()
	jobs, err := checkLines(ctx, p, file, parse)
	if err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		a.notef("Nothing was enqueued.")
		return err
	}
	d := delivery{Jobs: jobs}
	err = a.sendLines(ctx, p, file, parse, &d)
	switch {
	case a.json:
		return errors.Join(err, printJSON(&a.console, d))
	case err == nil:
		a.printf("Enqueued %s.", count(d.Enqueued, "job"))
		return nil
	}
	a.printf("Enqueued %d of %s: all lines but those below.", d.Enqueued, count(d.Jobs, "job"))
	if len(d.Refused) > 0 {
		a.printf("Refused, not enqueued: lines %s.", lineRanges(d.Refused))
	}
	if len(d.InDoubt) > 0 {
		a.printf("Not confirmed, may or may not be enqueued: lines %s.", lineRanges(d.InDoubt))
	}
	if d.UnsentFrom > 0 {
		a.printf("Not sent: line %d and all after it.", d.UnsentFrom)
	}
	return err
}

// openTwice returns input that can be read again, which for a pipe is a temporary copy.
func (a *app) openTwice(ctx context.Context, name string) (file *os.File, release func(), err error) {
	stream := a.in
	if name != "-" {
		if file, err = os.Open(name); err != nil {
			return nil, nil, err
		}
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			return file, func() { file.Close() }, nil
		}
		defer file.Close()
		stream = file
	}
	spool, err := os.CreateTemp("", "shareq-*.jsonl")
	if err != nil {
		return nil, nil, fmt.Errorf("keep the input while it is checked: %w; set TMPDIR, or name a file", err)
	}
	release = func() {
		spool.Close()
		os.Remove(spool.Name())
	}
	if _, err = io.Copy(spool, interruptible(ctx, stream)); err == nil {
		_, err = spool.Seek(0, io.SeekStart)
	}
	if err != nil {
		release()
		return nil, nil, err
	}
	return spool, release, nil
}

func buildLine(ctx context.Context, p *producer, l line, parse parseLine) (record *kgo.Record, err error) {
	spec, err := parse(l.text)
	if err == nil {
		record, err = p.build(ctx, spec)
	}
	if err != nil {
		return nil, fmt.Errorf("line %d: %w", l.number, err)
	}
	return record, nil
}

func checkLines(ctx context.Context, p *producer, input io.Reader, parse parseLine) (jobs int, err error) {
	var bad []error
	for l, err := range readLines(input) {
		if err == nil {
			_, err = buildLine(ctx, p, l, parse)
		}
		if jobs++; err != nil && len(bad) == mostBadLines {
			return 0, errors.Join(append(bad, errors.New("more lines are bad"))...)
		} else if err != nil {
			bad = append(bad, err)
		}
		if ctx.Err() != nil {
			return 0, ctx.Err()
		}
	}
	return jobs, errors.Join(bad...)
}

func (a *app) sendLines(ctx context.Context, p *producer, input io.Reader, parse parseLine, d *delivery) error {
	var chunk []*kgo.Record
	numbers, size := map[*kgo.Record]int{}, 0
	send := func() error {
		err := d.send(ctx, p, chunk, numbers)
		chunk, numbers, size = nil, map[*kgo.Record]int{}, 0
		a.progress("Enqueuing", d.Enqueued, d.Jobs)
		return err
	}
	var failure error
	next := 1
	for l, err := range readLines(input) {
		var record *kgo.Record
		if err = cmp.Or(failure, err, ctx.Err()); err == nil {
			record, err = buildLine(ctx, p, l, parse) // the file may have changed, or a deadline come close
		}
		if err != nil {
			if d.UnsentFrom = next; len(chunk) > 0 {
				d.UnsentFrom = numbers[chunk[0]]
			}
			return err
		}
		chunk, numbers[record], next = append(chunk, record), l.number, l.number+1
		if size += wire.BatchSize(record); len(chunk) == chunkJobs || size >= chunkBytes {
			failure = send()
		}
	}
	return cmp.Or(failure, send())
}

// send waits for Kafka's answer even when interrupted, to leave no line in doubt.
func (d *delivery) send(ctx context.Context, p *producer, chunk []*kgo.Record, numbers map[*kgo.Record]int) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), sendTimeout)
	defer cancel()
	results := produce.NewSender(p.client).Send(ctx, chunk...)
	for _, result := range results {
		switch {
		case result.Err == nil:
			d.Enqueued++
		case admin.Denied(result.Err), produce.TooLarge(result.Err), errors.Is(result.Err, kerr.InvalidRecord):
			d.Refused = append(d.Refused, numbers[result.Record])
		default:
			d.InDoubt = append(d.InDoubt, numbers[result.Record])
		}
	}
	slices.Sort(d.Refused)
	slices.Sort(d.InDoubt)
	if err := results.FirstErr(); err != nil {
		return fmt.Errorf("enqueue to %q: %w", p.queue.Name(), err)
	}
	return nil
}

// lineRanges writes ascending numbers as "3, 7-9".
func lineRanges(numbers []int) string {
	var ranges []string
	for first := 0; first < len(numbers); {
		last := first
		for last+1 < len(numbers) && numbers[last+1] == numbers[last]+1 {
			last++
		}
		text := strconv.Itoa(numbers[first])
		if last > first {
			text += "-" + strconv.Itoa(numbers[last])
		}
		ranges, first = append(ranges, text), last+1
	}
	return strings.Join(ranges, ", ")
}
