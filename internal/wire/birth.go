package wire

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Birth is the record with which a job began: in the queue's topic or, for a tick or a
// replay, in the retry topic. Two records are copies of one job if they have the same.
type Birth struct {
	Position
	TopicID string // "" if the reader did not know it, and in format version 1
	Millis  int64  // the record's timestamp
}

// BirthAt returns the birth of a job that begins with a record.
func BirthAt(r *kgo.Record, topicID string) Birth {
	return Birth{PositionOf(r), topicID, r.Timestamp.UnixMilli()}
}

// Born returns the job's birth or, where that is not stored, its source.
func (c *Copy) Born() Birth {
	if c.Birth.Topic == "" {
		return Birth{Position: c.Source, Millis: c.EnqueuedAt.UnixMilli()}
	}
	return c.Birth
}

func (b Birth) String() string {
	return b.Position.String() + "," + b.TopicID + "," + strconv.FormatInt(b.Millis, 10)
}

// ParseBirth reads the form that String writes.
func ParseBirth(text string) (Birth, error) {
	position, rest, _ := strings.Cut(text, ",")
	topicID, millis, _ := strings.Cut(rest, ",")
	at, positionErr := ParsePosition(position)
	ms, timeErr := strconv.ParseInt(millis, 10, 64)
	if positionErr != nil || timeErr != nil {
		return Birth{}, fmt.Errorf("%.80q is not position,topic id,time", text)
	}
	return Birth{at, topicID, ms}, nil
}

func (t *trailer) birth(job *Job, r *kgo.Record, topicID string) Birth {
	if text := t.text(headerBirth); text != "" {
		birth, err := ParseBirth(text)
		t.check(headerBirth, err)
		return birth
	}
	isTick, isReplay := job.Source.Topic == "", t.text(HeaderReplayOf) != ""
	if (isTick || isReplay) && r.Topic != "" { // a record inside a timer has no position
		return BirthAt(r, topicID)
	}
	return Birth{}
}
