package tracing

import (
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
)

// carrier is a record's headers as a propagator sees them. As in HTTP, the case
// of a name and the spaces around a value do not matter.
type carrier struct{ headers *[]kgo.RecordHeader }

func (c carrier) Get(key string) string {
	for _, h := range slices.Backward(*c.headers) {
		if isNamed(h, key) {
			return strings.TrimSpace(string(h.Value))
		}
	}
	return ""
}

func (c carrier) Set(key, value string) {
	*c.headers = slices.DeleteFunc(*c.headers, func(h kgo.RecordHeader) bool { return isNamed(h, key) })
	*c.headers = append(*c.headers, kgo.RecordHeader{Key: key, Value: []byte(value)})
}

func (c carrier) Keys() []string {
	keys := make([]string, len(*c.headers))
	for i, h := range *c.headers {
		keys[i] = h.Key
	}
	return keys
}

func isNamed(h kgo.RecordHeader, key string) bool {
	return strings.EqualFold(strings.TrimSpace(h.Key), key)
}
