package main

import (
	"bufio"
	"encoding/binary"
	"io"
	"log"
	"os"

	"github.com/shareq-go/shareq/test/workload"
)

const eventBytes = 32

// ledger is a file that all processes append to. The kernel has each entry before
// the writer goes on, so it outlives a kill -9.
type ledger struct{ file *os.File }

func openLedger(path string) (ledger, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	return ledger{file}, err
}

func (l ledger) record(e workload.Event) {
	e.At = workload.Now()
	if err := binary.Write(l.file, binary.LittleEndian, e); err != nil {
		log.Print("cannot write the ledger: ", err) // the checker will miss the entry
	}
}

// length returns the number of entries.
func (l ledger) length() (int64, error) {
	info, err := l.file.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size() / eventBytes, nil
}

// read returns the entries after the first skip.
func (l ledger) read(skip int64) ([]workload.Event, error) {
	length, err := l.length()
	if err != nil {
		return nil, err
	}
	events := make([]workload.Event, length-skip)
	section := io.NewSectionReader(l.file, skip*eventBytes, (length-skip)*eventBytes)
	return events, binary.Read(bufio.NewReader(section), binary.LittleEndian, events)
}
