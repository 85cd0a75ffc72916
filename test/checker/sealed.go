package checker

import (
	"bytes"
	"fmt"
	"iter"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/test/workload"
)

// CheckSealed takes the records of a topic in which all jobs are to be sealed.
func CheckSealed(records iter.Seq2[*kgo.Record, error]) error {
	isPlain := func(data []byte) bool {
		return slices.ContainsFunc(workload.Plaintexts, func(text string) bool { return bytes.Contains(data, []byte(text)) })
	}
	for raw, err := range records {
		if err != nil {
			return err
		}
		if isPlain(raw.Value) || slices.ContainsFunc(raw.Headers, func(h kgo.RecordHeader) bool { return isPlain(h.Value) }) {
			return fmt.Errorf("the record at %v has a job's arguments or error in plain", wire.PositionOf(raw))
		}
	}
	return nil
}
