package wire

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Input past these limits is refused by Enqueue and dead-lettered by a worker.
const (
	MaxNameBytes   = 255      // a kind or an id
	MaxHeaders     = 256      // per job
	MaxHeaderBytes = 64 << 10 // names and values of one job
	MaxJobBytes    = 16 << 20 // key and value, decompressed
	MaxBatchBytes  = 64 << 20 // a producer batch, decompressed

	// What a handler adds to its job, and to its status.
	MaxCheckpointBytes = 64 << 10
	MaxResultBytes     = 256 << 10

	// MaxRecordBytes has room for the largest job and all that shareq adds to it.
	MaxRecordBytes = MaxJobBytes + 1<<20

	maxErrorBytes = 2 << 10
)

// Size is the bytes in a record's key, value, and headers' names and values.
func Size(key, value []byte, headers []kgo.RecordHeader) int {
	size := len(key) + len(value)
	for _, h := range headers {
		size += len(h.Key) + len(h.Value)
	}
	return size
}

// BatchSize is the bytes of an uncompressed producer batch that holds one record.
func BatchSize(r *kgo.Record) int {
	const batchHeader, recordHeader = 65, 3
	withLength := func(size int) int { return kbin.VarintLen(int32(size)) + size }
	size := recordHeader + withLength(len(r.Key)) + withLength(len(r.Value)) + kbin.VarintLen(int32(len(r.Headers)))
	for _, h := range r.Headers {
		size += withLength(len(h.Key)) + withLength(len(h.Value))
	}
	return batchHeader + withLength(size)
}

// CheckLimits reports the first limit that a job exceeds.
func CheckLimits(key, value []byte, headers []kgo.RecordHeader) error {
	if size := Size(key, value, nil); size > MaxJobBytes {
		return fmt.Errorf("key and value are %d bytes, over the limit of %d", size, MaxJobBytes)
	}
	if len(headers) > MaxHeaders {
		return fmt.Errorf("%d headers, over the limit of %d", len(headers), MaxHeaders)
	}
	if size := Size(nil, nil, headers); size > MaxHeaderBytes {
		return fmt.Errorf("headers are %d bytes, over the limit of %d", size, MaxHeaderBytes)
	}
	return nil
}

// CheckTime refuses a time that RFC 3339 cannot write in UTC.
func CheckTime(t time.Time) error {
	if year := t.UTC().Year(); year < 1 || year > 9999 {
		return fmt.Errorf("the year %d is not between 1 and 9999", year)
	}
	return nil
}

var legalTopic = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)

// CheckTopicName refuses a name that Kafka would.
func CheckTopicName(name string) error {
	if !legalTopic.MatchString(name) || name == "." || name == ".." {
		return fmt.Errorf("%.80q is not a topic name: use 1 to 249 letters, digits, dots, dashes or underscores", name)
	}
	return nil
}

// ClipError makes an error's text valid UTF-8 of a bounded length.
func ClipError(text string) string {
	const ellipsis = "…"
	text = strings.ToValidUTF8(text, "?")
	if len(text) <= maxErrorBytes {
		return text
	}
	return strings.ToValidUTF8(text[:maxErrorBytes-len(ellipsis)], "") + ellipsis
}
