package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/display"
	"github.com/shareq-go/shareq/internal/wire"
)

// jobSpec is a job as flags or a line describe it.
type jobSpec struct {
	kind, id, key, tenant string
	priority              int
	args                  []byte
	headers               [][2]string
	delay                 time.Duration
	at, deadline          time.Time
}

func (s jobSpec) task() (shareq.Task[[]byte], []shareq.EnqueueOption, error) {
	if len(strings.TrimSpace(s.kind)) > wire.MaxNameBytes {
		return shareq.Task[[]byte]{}, nil, fmt.Errorf("the kind is longer than %d bytes", wire.MaxNameBytes)
	}
	opts := []shareq.EnqueueOption{shareq.Key(s.key), shareq.At(s.at), shareq.Deadline(s.deadline)}
	if s.id != "" {
		opts = append(opts, shareq.ID(s.id))
	}
	if s.tenant != "" {
		opts = append(opts, shareq.Tenant(s.tenant))
	}
	if s.priority != 0 {
		opts = append(opts, shareq.Priority(s.priority))
	}
	if s.delay > 0 {
		opts = append(opts, shareq.After(s.delay))
	}
	for _, h := range s.headers {
		opts = append(opts, shareq.Header(h[0], h[1]))
	}
	return shareq.NewTask[[]byte](s.kind), opts, nil
}

func parsePriority(text string) (int, error) {
	priority, err := wire.ParsePriority([]byte(text))
	return int(priority), err
}

// line is a line of input that is not blank.
type line struct {
	number int
	text   []byte // valid until the next line is read
}

// readLines yields the lines without the space around them. An error ends the sequence.
func readLines(input io.Reader) iter.Seq2[line, error] {
	return func(yield func(line, error) bool) {
		scanner := bufio.NewScanner(input)
		scanner.Buffer(nil, wire.MaxRecordBytes)
		number := 1
		for ; scanner.Scan(); number++ {
			// Files that were joined have a byte-order mark on later lines too.
			text := bytes.TrimSpace(bytes.TrimPrefix(scanner.Bytes(), []byte("\ufeff")))
			if len(text) > 0 && !yield(line{number, text}, nil) {
				return
			}
		}
		if err := scanner.Err(); errors.Is(err, bufio.ErrTooLong) {
			yield(line{}, fmt.Errorf("line %d is longer than the largest job, of %d bytes", number, wire.MaxJobBytes))
		} else if err != nil {
			yield(line{}, err)
		}
	}
}

// checkJSON does not quote the text, which is a payload.
func checkJSON(text []byte) error {
	switch {
	case !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0:
		return errors.New("not UTF-8 text; save it as UTF-8")
	case json.Valid(text):
		return nil
	case string(text) == "[" || string(text) == "{":
		return errors.New("not one whole JSON value: it goes on in the next line; `jq -c .` makes a line of each value, and `jq -c '.[]'` of each element")
	case bytes.Contains(text, []byte("}\r{")):
		return errors.New("not one whole JSON value: the lines end in CR alone; save them with LF or CRLF")
	}
	err := json.Unmarshal(text, new(json.RawMessage))
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("not one whole JSON value: %w, at byte %d", err, syntax.Offset)
	}
	return err
}

// withArgs returns the job whose arguments are the line.
func (s jobSpec) withArgs(text []byte) (jobSpec, error) {
	var whole struct{ Kind, Args json.RawMessage }
	if bytes.Contains(text, []byte(`"args"`)) && json.Unmarshal(text, &whole) == nil && whole.Kind != nil && whole.Args != nil {
		return s, errors.New(`a whole job, with "kind" and "args"; give it as a line of --file, and leave KIND out`)
	}
	s.args = bytes.Clone(text)
	return s, checkJSON(text)
}

// withFields returns the job that the text describes, over what the flags gave.
func (s jobSpec) withFields(text []byte) (jobSpec, error) {
	const shape = `a job is {"kind": …, "args": …}; if the lines hold only arguments, give KIND on the command line`
	if err := checkJSON(text); err != nil {
		return s, err
	}
	// The fields are read one by one, because decoding them all would hide a repeated one.
	fields := json.NewDecoder(bytes.NewReader(text))
	if opening, _ := fields.Token(); opening != json.Delim('{') {
		return s, errors.New("not an object; " + shape)
	}
	seen := map[string]bool{}
	for fields.More() {
		var value json.RawMessage
		written, err := fields.Token()
		if err = cmp.Or(err, fields.Decode(&value)); err != nil {
			return s, err
		}
		name := strings.ToLower(strings.TrimSpace(fmt.Sprint(written)))
		if seen[name] {
			return s, fmt.Errorf("field %q is there twice", name)
		}
		if string(value) == "null" && name != "args" {
			continue
		}
		seen[name] = true
		if err := s.setField(name, value); errors.Is(err, errUnknownField) {
			return s, fmt.Errorf("unknown field %.40q; %s", written, shape)
		} else if err != nil {
			return s, fmt.Errorf("field %q: %w", name, err)
		}
	}
	switch {
	case s.kind == "":
		return s, errors.New("no kind; " + shape)
	case seen["delay"] && seen["at"]:
		return s, errors.New(`both "delay" and "at" are there; keep one`)
	}
	return s, nil
}

var errUnknownField = errors.New("unknown field")

func (s *jobSpec) setField(name string, value json.RawMessage) (err error) {
	text, textErr := scalarText(value)
	switch name {
	case "args":
		s.args = value
		return nil
	case "headers":
		return s.addHeaders(value)
	case "kind":
		s.kind = strings.TrimSpace(text)
	case "id":
		s.id = text
	case "key":
		s.key = text
	case "tenant":
		s.tenant = text
	case "priority":
		s.priority, err = parsePriority(text)
	case "delay":
		s.at = time.Time{}
		s.delay, err = display.ParseDuration(text)
	case "at":
		s.delay = 0
		s.at, err = wire.ParseTime([]byte(text))
	case "deadline":
		s.deadline, err = wire.ParseTime([]byte(text))
	default:
		return errUnknownField
	}
	return cmp.Or(textErr, err)
}

func (s *jobSpec) addHeaders(value json.RawMessage) error {
	var headers map[string]json.RawMessage
	if json.Unmarshal(value, &headers) != nil {
		return errors.New("not an object of names and values")
	}
	s.headers = slices.Clip(s.headers) // the flags' headers are shared by all lines
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		text, err := scalarText(headers[name])
		if err != nil {
			return fmt.Errorf("%.40q: %w", name, err)
		}
		s.headers = append(s.headers, [2]string{name, text})
	}
	return nil
}

// scalarText returns a string's text, or a number's own digits.
func scalarText(value json.RawMessage) (string, error) {
	var text string
	if json.Unmarshal(value, &text) == nil {
		return text, nil
	}
	if json.Unmarshal(value, new(json.Number)) == nil {
		return string(value), nil
	}
	return "", errors.New("not a string or a number")
}
