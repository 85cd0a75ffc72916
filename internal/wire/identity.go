package wire

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"hash/fnv"
	"strconv"
)

// Identity tells a job from every other, also from those with its id, in 32 bytes. Two records are copies
// of one job if their identities are equal. Gates store it, so its hashes are part of the format.
type Identity struct {
	Source int64 // a hash of the partition that the job began in
	Offset int64 // in that partition
	Millis int64 // when it was enqueued, or had no more jobs to wait for

	// Name is a hash of the job's id, and even. For a member of a batch it is odd, and
	// a hash of its place, which stays the same when the batch is sent again.
	Name int64
}

// Identity returns that of the job which began with the birth, without its name.
func (b Birth) Identity() Identity {
	return Identity{Source: SourceOf(b.Topic, b.TopicID, b.Partition), Offset: b.Offset, Millis: b.Millis}
}

// Identity returns the job's. Each later link of a chain has one of its own.
func (c *Copy) Identity() Identity {
	born := c.Born()
	id := born.Identity()
	id.Name = hashOf(c.ID) &^ 1
	if c.Batch.IsMember() {
		id.Name = hashOf(c.Batch.ID+"/"+strconv.Itoa(c.Batch.Index)) | 1
	}
	// A link, a child or a callback counts as enqueued when it became ready. Its offset says nothing
	// about that, so it gets a source that no other job has, and is compared by time.
	if !c.ReadyAt.IsZero() {
		source := c.ID + "/" + born.String()
		if c.Parent != nil { // two children of one job may each call a child with this id
			source += "/" + c.Parent.String()
		}
		id.Source, id.Millis = hashOf(source), c.ReadyAt.UnixMilli()
	}
	return id
}

// Hash tells a job from the few others that have had its id.
func (id Identity) Hash() uint64 {
	var data [32]byte
	for i, number := range [...]int64{id.Source, id.Offset, id.Millis, id.Name} {
		binary.BigEndian.PutUint64(data[8*i:], uint64(number))
	}
	sum := sha256.Sum256(data[:])
	return binary.BigEndian.Uint64(sum[:])
}

// Compare is positive if id is the later job. Two jobs of one partition need no clock for that.
func (id Identity) Compare(other Identity) int {
	if id.Source == other.Source {
		return cmp.Compare(id.Offset, other.Offset)
	}
	return cmp.Compare(id.Millis, other.Millis)
}

// Compare is [Identity.Compare] for two jobs of which only the births are known.
func (b Birth) Compare(other Birth) int { return b.Identity().Compare(other.Identity()) }

// IsSameLink reports whether both jobs are one link of a chain, whenever each became ready.
func (id Identity) IsSameLink(other Identity) bool {
	other.Millis = id.Millis
	return id == other
}

// IsSameMember reports whether both jobs are one member of a batch that was sent twice.
func (id Identity) IsSameMember(other Identity) bool { return id.Name == other.Name && id.Name&1 == 1 }

// SourceOf returns the [Identity.Source] of the jobs that begin in a partition.
func SourceOf(topic, topicID string, partition int32) int64 {
	return hashOf(topic + "/" + topicID + "/" + strconv.Itoa(int(partition)))
}

func hashOf(text string) int64 {
	h := fnv.New64a()
	h.Write([]byte(text))
	return int64(h.Sum64())
}
