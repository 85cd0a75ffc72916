package wire

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/sealing"
)

// headerSealed alone says that a job's value is sealed, and so are its checkpoint, result, steps and errors.
const headerSealed = "shareq-sealed"

// SealedHeader returns the header of a sealed job.
func SealedHeader() kgo.RecordHeader { return header(headerSealed, "true") }

// readSealed takes a value that it cannot read for true, so that such a job's bytes are never shown as its arguments.
func readSealed(value []byte) (bool, error) {
	if value = bytes.TrimSpace(value); len(value) == 0 {
		return false, nil
	}
	isSealed, err := strconv.ParseBool(string(value))
	if err != nil {
		return true, fmt.Errorf("%.20q is not true or false", value)
	}
	return isSealed, nil
}

// IsSealed is [Job.Sealed] for a job's own headers.
func IsSealed(headers []kgo.RecordHeader) bool {
	for _, h := range slices.Backward(headers) {
		if isHeader(h, headerSealed) {
			isSealed, _ := readSealed(h.Value)
			return isSealed
		}
	}
	return false
}

// Opened returns the headers for a value that has been opened. It changes those that it is given.
func Opened(headers []kgo.RecordHeader) []kgo.RecordHeader {
	return slices.DeleteFunc(headers, func(h kgo.RecordHeader) bool { return isHeader(h, headerSealed) })
}

// Seal returns what the job's values are bound to, or nil if it is not sealed.
func (j *Job) Seal() *sealing.Subject {
	if !j.Sealed {
		return nil
	}
	return &sealing.Subject{Kind: j.Kind, Tenant: j.Tenant()}
}

// nameHeaders is all that a record without its payload has. A sealed job's error could not be opened with less.
func (j *Job) nameHeaders() []kgo.RecordHeader {
	headers := []kgo.RecordHeader{header(HeaderKind, j.Kind), header(HeaderID, j.ID)}
	if tenant := j.Tenant(); j.Sealed && tenant != "" && len(tenant) <= MaxNameBytes {
		headers = append(headers, header(HeaderTenant, tenant))
	}
	if j.Sealed {
		headers = append(headers, SealedHeader())
	}
	return headers
}
