package topology

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
)

// A member id has the form of a Kafka UUID. It begins with a hash of the member's
// topic, because a group may work several queues, and a worker that is full or
// draining subscribes to none.
const (
	memberIDBytes  = 16
	topicHashBytes = 4
)

// NewMemberID returns a unique id for a share group's member that works the topic.
func NewMemberID(topic string) string {
	id := make([]byte, memberIDBytes)
	_, _ = rand.Read(id) // never fails
	copy(id, topicHash(topic))
	return base64.RawURLEncoding.EncodeToString(id)
}

// MemberWorks reports whether an id is one that [NewMemberID] made for the topic.
func MemberWorks(memberID, topic string) bool {
	id, err := base64.RawURLEncoding.DecodeString(memberID)
	return err == nil && len(id) == memberIDBytes && bytes.HasPrefix(id, topicHash(topic))
}

func topicHash(topic string) []byte {
	sum := sha256.Sum256([]byte(topic))
	return sum[:topicHashBytes]
}
