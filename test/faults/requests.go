package main

import (
	"bytes"
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// batchOptimized is the acquire mode in which a fetch gets whole producer batches.
const batchOptimized = 0

// requestWatcher reads the bytes that a worker sends on one connection.
type requestWatcher struct {
	onBatchFetch func() // called for each ShareFetch that asks for whole batches
	unread       bytes.Buffer
}

func (w *requestWatcher) observe(sent []byte) {
	const sizeBytes = 4
	w.unread.Write(sent)
	for w.unread.Len() >= sizeBytes {
		size := sizeBytes + int(binary.BigEndian.Uint32(w.unread.Bytes()))
		if w.unread.Len() < size {
			return
		}
		if isBatchFetch(w.unread.Next(size)[sizeBytes:]) {
			w.onBatchFetch()
		}
	}
}

func isBatchFetch(request []byte) bool {
	header := kbin.Reader{Src: request}
	fetch := kmsg.NewPtrShareFetchRequest()
	if header.Int16() != fetch.Key() {
		return false
	}
	fetch.Version = header.Int16()
	header.Int32()          // the correlation id
	header.NullableString() // the client id
	kmsg.SkipTags(&header)
	// One that only renews or closes asks for no records, and leaves the mode at its zero value.
	return fetch.ReadFrom(header.Src) == nil && fetch.ShareAcquireMode == batchOptimized && fetch.MaxRecords > 0
}
