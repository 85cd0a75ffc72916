package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"text/tabwriter"
	"time"

	"golang.org/x/term"

	"github.com/shareq-go/shareq/internal/display"
)

// console is the three streams. Results go to out, and all else to log. Nothing
// that it prints can carry a control code.
type console struct {
	in       io.Reader
	out, log io.Writer
	json     bool

	mu         sync.Mutex
	progressAt time.Time
	lineOpen   bool // a terminal shows a progress line with no end
}

func isTerminal[Stream any](stream Stream) bool {
	file, ok := any(stream).(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// attended reports whether somebody can see a question and answer it.
func (c *console) attended() bool { return isTerminal(c.in) && isTerminal(c.log) }

// printf prints one line of a result.
func (c *console) printf(format string, args ...any) {
	c.endProgress()
	fmt.Fprintln(c.out, display.Printable(fmt.Sprintf(format, args...)))
}

// notef prints one line that is no part of the result.
func (c *console) notef(format string, args ...any) {
	c.endProgress()
	fmt.Fprintln(c.log, display.Printable(fmt.Sprintf(format, args...)))
}

func (c *console) reportError(err error) {
	for line := range strings.Lines(strings.TrimPrefix(err.Error(), "shareq: ")) {
		if line = strings.TrimSpace(line); line != "" {
			c.notef("shareq: %s", line)
		}
	}
}

func printJSON[T any](c *console, value T) error {
	c.endProgress()
	var line strings.Builder
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := io.WriteString(c.out, printableJSON(line.String()))
	return err
}

// progress shows how far long work has come: in place on a terminal, and otherwise now and then.
func (c *console) progress(verb string, done, total int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	every, form := 5*time.Second, "%s %d of %d\n"
	terminal := isTerminal(c.log)
	if terminal {
		every, form = 200*time.Millisecond, "\r%s %d of %d"
	}
	if c.progressAt.IsZero() {
		c.progressAt = time.Now()
	}
	if time.Since(c.progressAt) >= every {
		c.progressAt, c.lineOpen = time.Now(), terminal
		fmt.Fprintf(c.log, form, verb, done, total)
	}
}

func (c *console) endProgress() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lineOpen {
		c.lineOpen = false
		fmt.Fprint(c.log, "\r\x1b[K")
	}
}

// confirm asks a question, to which no answer is no.
func (c *console) confirm(ctx context.Context, question string) bool {
	fmt.Fprintf(c.log, "%s [y/N] ", display.Printable(question))
	answer, err := bufio.NewReader(interruptible(ctx, c.in)).ReadString('\n')
	if err != nil || !isTerminal(c.in) {
		fmt.Fprintln(c.log)
	}
	answer = strings.ToLower(strings.TrimSpace(answer))
	return answer == "y" || answer == "yes"
}

// interruptible returns a reader whose wait for a terminal or a pipe ends with ctx.
// The read itself cannot be stopped, and lasts until the process ends.
func interruptible(ctx context.Context, from io.Reader) io.Reader {
	reader, writer := io.Pipe()
	context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })
	go func() {
		_, err := io.Copy(writer, from)
		writer.CloseWithError(err)
	}()
	return reader
}

// table aligns rows a thousand at a time, so that a long one takes little memory.
type table struct {
	buffer  *bufio.Writer
	columns *tabwriter.Writer
	header  []string
	rows    int
}

const tableRows = 1000

func (c *console) table(header ...string) *table {
	buffer := bufio.NewWriter(c.out)
	return &table{buffer: buffer, columns: tabwriter.NewWriter(buffer, 0, 0, 2, ' ', 0), header: header}
}

func (t *table) row(cells ...string) {
	if t.rows == 0 && len(t.header) > 0 {
		fmt.Fprintln(t.columns, strings.Join(t.header, "\t"))
	}
	for i, cell := range cells {
		cells[i] = display.Printable(cell)
	}
	fmt.Fprintln(t.columns, strings.Join(cells, "\t"))
	if t.rows++; t.rows%tableRows == 0 {
		_ = t.flush() // the buffer keeps an error for the last flush
	}
}

func (t *table) flush() error {
	if err := t.columns.Flush(); err != nil {
		return err
	}
	return t.buffer.Flush()
}
