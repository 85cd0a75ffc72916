// Package sealing encrypts what a job carries, and opens it again. A [Keyring] caches the user's keys, and a [Job] is
// one job's use of them. Only those two call the user's code, so no caller of theirs may hold a lock.
package sealing

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"hash"
	"hash/crc32"
	"sync"
	"unicode/utf8"

	"github.com/shareq-go/shareq/seal"
)

// A sealed value is the version, the length of the key's id, the id, a random salt, what AES-256-GCM makes of the
// value (a nonce, the ciphertext and a tag), and a checksum.
//
// The checksum is no protection. It tells a value that was changed or moved from one whose key is missing, which
// would wait for ever. So every later version must end with the same.
const (
	version = 1

	secretBytes, maxIDBytes          = 32, 255
	saltBytes, gcmBytes, checksumLen = 16, 12 + 16, 4

	// MaxOverhead is the most that sealing adds to a value.
	MaxOverhead = 2 + maxIDBytes + saltBytes + gcmBytes + checksumLen

	bindingPrefix = "shareq-seal"
)

// ErrDamaged means that no key will ever open a value.
var ErrDamaged = errors.New("a sealed value cannot be opened: its bytes were changed, it was moved from a job of another kind or tenant, or its key's id stands for another secret")

var errNewerVersion = errors.New("a later release has sealed it; upgrade shareq")

// Subject is the job that a value is bound to.
type Subject struct {
	Kind   string `json:"kind,omitempty"`
	Tenant string `json:"tenant,omitempty"`
}

// isText reports whether statuses and journals, which are JSON, can name the subject.
func (s Subject) isText() bool { return utf8.ValidString(s.Kind) && utf8.ValidString(s.Tenant) }

// Purpose is the part of a job that a value is bound to.
type Purpose string

// The purposes. They are part of the format.
const (
	Value      Purpose = "value" // of a record: a job's arguments, or a signal's
	Checkpoint Purpose = "checkpoint"
	Result     Purpose = "result"
	Step       Purpose = "step"
	Error      Purpose = "error"
)

// appendBinding gives each text its length, so that no two subjects have the same bytes.
func (s Subject) appendBinding(data []byte, purpose Purpose) []byte {
	for _, text := range [...]string{bindingPrefix, string(purpose), s.Kind, s.Tenant} {
		data = append(binary.BigEndian.AppendUint32(data, uint32(len(text))), text...)
	}
	return data
}

func checksum(binding, body []byte) uint32 {
	return crc32.Update(crc32.ChecksumIEEE(binding), crc32.IEEETable, body)
}

// envelope is a sealed value whose checksum holds.
type envelope struct {
	binding          []byte
	head, ciphertext []byte // the head is all before that
	keyID            []byte
}

const bindingRoom = 160 // for the usual binding and head, in one allocation

func (s Subject) parse(purpose Purpose, sealed []byte) (envelope, error) {
	e := envelope{binding: s.appendBinding(make([]byte, 0, bindingRoom), purpose)}
	end := len(sealed) - checksumLen
	switch {
	case end < 2 || !s.isText() || checksum(e.binding, sealed[:end]) != binary.BigEndian.Uint32(sealed[end:]):
		return e, ErrDamaged
	case sealed[0] > version:
		return e, errNewerVersion
	}
	idEnd := 2 + int(sealed[1])
	if sealed[0] != version || sealed[1] == 0 || idEnd+saltBytes+gcmBytes > end {
		return e, ErrDamaged
	}
	e.keyID, e.head, e.ciphertext = sealed[2:idEnd], sealed[:idEnd+saltBytes], sealed[idEnd+saltBytes:end]
	return e, nil
}

// Check returns [ErrDamaged] if that is plain without a key.
func (s Subject) Check(purpose Purpose, sealed []byte) error {
	if _, err := s.parse(purpose, sealed); errors.Is(err, ErrDamaged) {
		return err
	}
	return nil
}

// tenantKey is a [seal.Key] that is ready for use. It is safe for concurrent use.
type tenantKey struct {
	id       string
	derivers sync.Pool
}

// deriver is used again, since making one for each value was the largest cost in bench's workload "sealed".
type deriver struct {
	mac     hash.Hash
	derived [secretBytes]byte
}

func newTenantKey(key seal.Key) *tenantKey {
	k, secret := &tenantKey{id: key.ID}, bytes.Clone(key.Secret)
	k.derivers.New = func() any { return &deriver{mac: hmac.New(sha256.New, secret)} }
	return k
}

// newCipher returns one for a single value. Its key is derived from the salt, so a tenant's key can seal any number.
func (k *tenantKey) newCipher(binding, head []byte) cipher.AEAD {
	d := k.derivers.Get().(*deriver)
	defer k.derivers.Put(d)
	const firstBlock = 1 // of HKDF-Expand, which is all of it for a key of the hash's size
	d.mac.Reset()
	d.mac.Write(append(append(binding, head...), firstBlock))
	block, err := aes.NewCipher(d.mac.Sum(d.derived[:0]))
	must(err)
	aead, err := cipher.NewGCMWithRandomNonce(block)
	must(err)
	return aead
}

// must is for calls that fail only for sizes other than ours.
func must(err error) {
	if err != nil {
		panic("shareq: " + err.Error())
	}
}

func (s Subject) seal(key *tenantKey, purpose Purpose, plain []byte) []byte {
	headLen := 2 + len(key.id) + saltBytes
	sealed := make([]byte, headLen, headLen+len(plain)+gcmBytes+checksumLen)
	sealed[0], sealed[1] = version, byte(len(key.id))
	copy(sealed[2:], key.id)
	_, _ = rand.Read(sealed[headLen-saltBytes:]) // never fails
	binding := s.appendBinding(make([]byte, 0, bindingRoom), purpose)
	sealed = key.newCipher(binding, sealed).Seal(sealed, nil, plain, nil)
	return binary.BigEndian.AppendUint32(sealed, checksum(binding, sealed))
}

// open never returns nil for an empty value, which a codec would take for a missing one.
func (e *envelope) open(key *tenantKey) ([]byte, error) {
	plain, err := key.newCipher(e.binding, e.head).Open(make([]byte, 0, len(e.ciphertext)-gcmBytes), nil, e.ciphertext, nil)
	if err != nil {
		return nil, ErrDamaged
	}
	return plain, nil
}
