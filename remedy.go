package shareq

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
)

// The commonest causes of a [RemedyError], for [errors.Is].
var (
	ErrMissingTopic = errors.New("shareq: a topic does not exist")
	ErrMissingACL   = errors.New("shareq: an ACL is missing")
)

// RemedyError is a problem with the cluster or its settings that a person can fix.
// Enqueueing, workers and package inspect return it wrapped, so use [errors.AsType].
type RemedyError struct {
	Problem string
	Remedy  string // what to do about it
	Err     error  // Kafka's or the client's own error, if there is one
}

// Error returns the problem and the remedy.
func (e *RemedyError) Error() string { return e.Problem + "; " + e.Remedy }

// Unwrap returns Err.
func (e *RemedyError) Unwrap() error { return e.Err }

// Is matches [ErrMissingTopic] and [ErrMissingACL].
func (e *RemedyError) Is(target error) bool {
	switch target {
	case ErrMissingTopic:
		return errors.Is(e.Err, kerr.UnknownTopicOrPartition)
	case ErrMissingACL:
		return errors.Is(e.Err, kerr.TopicAuthorizationFailed) || errors.Is(e.Err, kerr.GroupAuthorizationFailed) || errors.Is(e.Err, kerr.ClusterAuthorizationFailed)
	}
	return false
}

// withRemedy adds the remedy to an error about a topic, if it has one.
func withRemedy(err error, topic, operation string) error {
	var remedy string
	switch {
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		remedy = "create the topic, for example with `shareq setup " + topic + "`"
	case errors.Is(err, kerr.UnknownTopicID):
		remedy = "if the topic was deleted, create it; if this lasts although it exists, make a new Kafka client"
	case errors.Is(err, kerr.TopicAuthorizationFailed):
		remedy = "grant " + operation + " on the topic"
	case errors.Is(err, kerr.MessageTooLarge):
		remedy = "enqueue a reference to the data, or raise kgo.ProducerBatchMaxBytes and the topic's max.message.bytes"
	default:
		return err
	}
	return &RemedyError{Problem: err.Error(), Remedy: remedy, Err: err}
}
