package outbox

import (
	"bytes"
	"crypto/sha256"
	"database/sql"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/wire"
)

// The column "record" is magic, the version in one byte, and an embedded record.
const (
	magic   = "sqo"
	version = 1
)

var (
	errUnreadable  = errors.New("the row cannot be read")
	errNewerFormat = errors.New("a row is in a newer format, and waits for a newer relay")
)

func encode(record *kgo.Record) []byte {
	data := make([]byte, 0, len(magic)+1+wire.EmbeddedSize(record))
	return wire.AppendRecord(append(append(data, magic...), version), record)
}

func decode(topic string, data []byte) (*kgo.Record, error) {
	data, ours := bytes.CutPrefix(data, []byte(magic))
	switch {
	case !ours || len(data) == 0:
		return nil, errUnreadable
	case data[0] > version:
		return nil, errNewerFormat
	}
	fields := wire.Fields{Rest: data[1:]}
	record, err := fields.Record()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errUnreadable, err)
	}
	record.Topic = topic
	return record, nil
}

// keyHash is also for a job whose key is its id, since another job may be given that key.
func keyHash(record *kgo.Record) sql.Null[int64] {
	sum := sha256.Sum256(append([]byte(record.Topic+" "), record.Key...))
	return sql.Null[int64]{V: int64(binary.BigEndian.Uint64(sum[:])), Valid: true}
}
