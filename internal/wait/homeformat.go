package wait

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/partlog"
	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/wire"
)

// The key of a home's record is homePrefix and a wire.EntryKey: a hash of the job's id, and a recordName. Its value
// is "sqh", the version and a form, each of those two in one byte; the numbers of a homeHead, as varints; and a body.
const (
	homePrefix  = 'h'
	homeMagic   = "sqh"
	homeVersion = 1
)

// The forms whose body is the job's record. All records of one run but its steps have one key.
const (
	formArrival  form = 'a' // the job is new here
	formBid      form = 'b' // a lease whose worker has yet to learn whether it is the first for its run
	formGiveBack form = 'g' // the end of a bid whose worker could not learn that
	formLease    form = 'l'
	formWait     form = 'w'
	formReturn   form = 'r' // a copy that needs a new ticket
)

// The forms whose body is JSON.
const (
	formStep   form = 's' // a journal.Step
	formSignal form = 'n' // a journal.Step with the signal's name, id and value
	formChild  form = 'c' // a journal.Child that has ended
)

// The forms without a body.
const (
	formEnded form = 'd'
	formSent  form = 'm' // the retry topic has a copy
	formHurry form = 'u' // an operator has the job sent now
)

// homeID is a hash of a job's id.
type homeID = [12]byte

// recordName is chosen at random. It is short because an owner keeps one for each sleeping job.
type recordName [7]byte

// homeHead is all that a machine needs of a value. Its times are in Unix microseconds.
type homeHead struct {
	form form
	job  uint64 // the wire.Identity.Hash; 0 in a signal
	run  int64

	// offset is that of a give-back's bid, or of the record that a return, a mark or a hurry is about.
	// In a signal it is its source's, which orders those of one millisecond.
	offset int64

	// due is when a wait or a lease is over, or until when an end or a signal is kept.
	due int64
	// at is when an arrival or a signal was enqueued, or when the job has ended.
	at int64

	condition
	member int64 // the wire.Identity.Name of a batch's member; 0 for any other job
	index  int64 // of a child in its call

	isEnding  bool // the job has its verdict
	succeeded bool // of an end
}

// condition is what a job waits for beside a time.
type condition struct {
	signal  uint64 // a hash of the name; 0 for none
	timeout int64
	call    int64 // whose children's ends must be kept
	awaited int64 // how many of those make the job due; 0 if they do not
}

func homeOf(id string) homeID { return gateID(rule.ID{Type: rule.Steps}, id) }

func hashSignal(name string) uint64 {
	sum := sha256.Sum256([]byte(name))
	return binary.BigEndian.Uint64(sum[:]) | 1
}

func newRecordName() (name recordName) {
	_, _ = rand.Read(name[:]) // never fails
	return name
}

func (n recordName) in(home homeID) wire.EntryKey {
	key := wire.EntryKey{Gate: home}
	copy(key.Wait[:], n[:])
	return key
}

func nameOf(key wire.EntryKey) recordName { return recordName(key.Wait[:len(recordName{})]) }

// homeKeyOf returns the key of any record of a home.
func homeKeyOf(raw *kgo.Record) (_ wire.EntryKey, ok bool) {
	if len(raw.Key) == 0 || raw.Key[0] != homePrefix {
		return wire.EntryKey{}, false
	}
	return wire.ParseEntryKey(raw.Key[1:])
}

const homeHeadBytes = 96 // at most, with the numbers that are set together

func (h *homeHead) append(data []byte) []byte {
	data = append(append(data, homeMagic...), homeVersion, byte(h.form))
	var flags int64
	if h.isEnding {
		flags |= 1
	}
	if h.succeeded {
		flags |= 2
	}
	for _, number := range [...]int64{
		int64(h.job), h.run, h.offset, h.due, h.at, int64(h.signal), h.timeout, h.call, h.awaited, h.member, h.index, flags,
	} {
		data = binary.AppendVarint(data, number)
	}
	return data
}

// decodeHomeHead allocates nothing. It returns the body, with the error if there is one.
func decodeHomeHead(value []byte) (h homeHead, f wire.Fields) {
	rest, ok := bytes.CutPrefix(value, []byte(homeMagic))
	switch {
	case !ok || len(rest) < 2 || rest[0] == 0:
		return h, wire.Fields{Err: errors.New("the value was not written by a shareq worker")}
	case rest[0] > homeVersion:
		return h, wire.Fields{Err: errNewerFormat}
	}
	h.form, f = form(rest[1]), wire.Fields{Rest: rest[2:]}
	h.job, h.run, h.offset, h.due, h.at = uint64(f.Int()), f.Int(), f.Int(), f.Int(), f.Int()
	h.condition = condition{signal: uint64(f.Int()), timeout: f.Int(), call: f.Int(), awaited: f.Int()}
	h.member, h.index = f.Int(), f.Int()
	flags := f.Int()
	h.isEnding, h.succeeded = flags&1 != 0, flags&2 != 0
	return h, f
}

// withJob returns the write of a head and a job.
func (h *homeHead) withJob(partition int32, key wire.EntryKey, job *wire.Copy) partlog.Write {
	h.isEnding = job.Verdict != ""
	record := job.Record("")
	size := homeHeadBytes + wire.EmbeddedSize(record)
	return partlog.Write{
		Partition: partition, Key: recordKey(homePrefix, key), Size: size,
		Body: func() ([]byte, []kgo.RecordHeader) {
			return wire.AppendRecord(h.append(make([]byte, 0, size)), record), nil
		},
	}
}

// withBody returns the write of a head and some JSON, or nothing.
func (h *homeHead) withBody(partition int32, key wire.EntryKey, body []byte) partlog.Write {
	value := append(h.append(make([]byte, 0, homeHeadBytes+len(body))), body...)
	return partlog.WriteOf(partition, &kgo.Record{Key: recordKey(homePrefix, key), Value: value}, nil)
}

// headOf returns the head of a record about a job.
func headOf(f form, job *wire.Copy) *homeHead {
	identity := job.Identity()
	h := &homeHead{form: f, job: identity.Hash()}
	if job.Batch.IsMember() {
		h.member = identity.Name
	}
	return h
}

// homeJob returns the job in a home's record, as far as it can be read.
func homeJob(value []byte) (homeHead, wire.Copy, error) {
	h, body := decodeHomeHead(value)
	record, err := body.Record()
	if err != nil {
		return h, wire.Copy{}, err
	}
	job, err := wire.ParseCopy(record)
	return h, job, err
}
