package wire

import (
	"crypto/rand"
	mathrand "math/rand/v2"
	"strings"
)

const (
	idAlphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"
	idLength   = 26 // 130 random bits
)

// RandomIDs returns n ids of one length in a row.
func RandomIDs(n int) []byte {
	ids := make([]byte, n*idLength)
	_, _ = rand.Read(ids) // never fails
	for i, b := range ids {
		ids[i] = idAlphabet[int(b)%len(idAlphabet)]
	}
	return ids
}

// VaryID draws the last 40 bits of a random id anew. It is far quicker than drawing another.
func VaryID(id []byte) {
	bits := mathrand.Uint64()
	for i := idLength - 8; i < idLength; i++ {
		id[i] = idAlphabet[bits%uint64(len(idAlphabet))]
		bits /= uint64(len(idAlphabet))
	}
}

// MayShareID reports whether another job may have this one's id, since that is neither random nor its position.
func (j *Job) MayShareID() bool {
	isRandom := len(j.ID) == idLength && strings.Trim(j.ID, idAlphabet) == ""
	return !isRandom && j.ID != j.Source.String()
}
