package wire

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"time"
)

// timeSpelling matches a time in upper case. A zone's name after the offset, as Go
// and Java add it, says nothing more about the moment.
var timeSpelling = regexp.MustCompile(`^(\d{4})-?(\d\d)-?(\d\d)(?:T| +)(\d\d):?(\d\d)(?::?(\d\d(?:[.,]\d+)?))? *` +
	`(?:Z|UTC|GMT|([+-]\d\d)(?::?(\d\d))?)(?:\[[A-Z0-9/_+:-]+\]| [A-Z]{3,5})?$`)

// ParseTime reads RFC 3339, and the other spellings of a date, a time and an offset
// that common tools write. A blank value is the zero time.
func ParseTime(value []byte) (time.Time, error) {
	text := strings.ToUpper(string(bytes.TrimSpace(value)))
	if text == "" {
		return time.Time{}, nil
	}
	t, err := time.Parse(time.RFC3339Nano, strings.Replace(text, " ", "T", 1))
	if err != nil {
		t, err = time.Parse(time.RFC3339Nano, respell(text))
	}
	if err != nil {
		return time.Time{}, fmt.Errorf("%.60q is not an RFC 3339 time with a zone, such as 2030-01-02T15:04:05Z", value)
	}
	if err := CheckTime(t); err != nil {
		return time.Time{}, err
	}
	return t, nil
}

// respell returns a time in RFC 3339, or "" if it is in no known spelling.
func respell(text string) string {
	part := timeSpelling.FindStringSubmatch(text)
	if part == nil {
		return ""
	}
	clock := part[4] + ":" + part[5] + ":" + cmp.Or(part[6], "00")
	offset := cmp.Or(part[7], "+00") + ":" + cmp.Or(part[8], "00")
	return strings.Join(part[1:4], "-") + "T" + clock + offset
}

// FormatTime writes the form that ParseTime reads.
func FormatTime(t time.Time) []byte {
	if t.IsZero() {
		return []byte{}
	}
	return t.UTC().AppendFormat(make([]byte, 0, len(time.RFC3339Nano)), time.RFC3339Nano)
}

// Timestamp returns the time of a record's timestamp. Some producers give microseconds or nanoseconds
// where Kafka wants milliseconds. That reads as a year past 9999, which no header or JSON can hold.
func Timestamp(millis int64) time.Time {
	const lastMilli = 253402300799_999 // of the year 9999
	for millis > lastMilli {
		millis /= 1000
	}
	return time.UnixMilli(max(millis, -1)) // -1 is Kafka's "none"
}
