package shareq

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/wire"
)

// newRecords returns n jobs' records, whole but for their values, and their ids. They
// are allocated together, and no slice has room to grow into its neighbour's.
func (o *enqueueOptions) newRecords(topic, kind string, n int) ([]*kgo.Record, []string) {
	idBytes := []byte(o.id)
	if o.id == "" {
		idBytes = wire.RandomIDs(n)
	}
	var kindHeader []kgo.RecordHeader
	if kind != NoKind {
		kindHeader = []kgo.RecordHeader{{Key: wire.HeaderKind, Value: slices.Clip([]byte(kind))}}
	}
	idText, size := string(idBytes), len(idBytes)/max(n, 1)
	slab, records, ids := make([]kgo.Record, n), make([]*kgo.Record, n), make([]string, n)
	headers := make([]kgo.RecordHeader, 0, n*(2+len(o.headers)))
	for i := range n {
		id := slices.Clip(idBytes[i*size : (i+1)*size])
		headers = append(headers[len(headers):], kindHeader...)
		headers = append(append(headers, kgo.RecordHeader{Key: wire.HeaderID, Value: id}), o.headers...)
		record := &slab[i]
		record.Topic, record.Key, record.Headers = topic, o.key, slices.Clip(headers)
		if len(record.Key) == 0 {
			record.Key = id // kgo would send a burst without keys to one partition
		}
		records[i], ids[i] = record, idText[i*size:(i+1)*size]
	}
	return records, ids
}
