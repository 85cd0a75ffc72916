package wire

import (
	"bytes"
	"cmp"
	"fmt"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"
)

// MaxPriority is the highest priority, and its negative the lowest. A gate keeps a list for each that its jobs have.
const MaxPriority = 100

// ParsePriority reads the value of [HeaderPriority], which is 0 if it is blank.
func ParsePriority(value []byte) (int8, error) {
	priority, err := strconv.ParseInt(cmp.Or(string(bytes.TrimSpace(value)), "0"), 10, 8)
	if err != nil || priority < -MaxPriority || priority > MaxPriority {
		return 0, fmt.Errorf("%.20q is not a whole number from -%d to %d", value, MaxPriority, MaxPriority)
	}
	return int8(priority), nil
}

// PriorityHeader returns the header for a priority.
func PriorityHeader(priority int) kgo.RecordHeader {
	return header(HeaderPriority, strconv.Itoa(priority))
}
