package admin

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/idle"
)

const (
	// settleTime is how long a change may take to reach every broker.
	settleTime = 30 * time.Second

	// rideOutTime is how long a check doubts bad news, which a broker that is starting,
	// or has yet to hear of a new topic, gives as well.
	rideOutTime = 3 * time.Second

	// coordinatorTime is how long a new cluster may take to create and load its groups' topic.
	coordinatorTime = 10 * time.Second
)

var errNotYet = errors.New("the change has not reached every broker")

// Remedy returns an error that says what to do. cause may be nil.
func Remedy(cause error, problem, remedy string) error {
	return &shareq.RemedyError{Problem: problem, Remedy: remedy, Err: cause}
}

// MissingACL names the ACL to grant if err is a denial, and is err otherwise.
// resource is "topic" or "group".
func MissingACL(err error, operations, resource, name string) error {
	if !Denied(err) {
		return err
	}
	return Remedy(err, "an ACL is missing", fmt.Sprintf("grant %s on %s %q", operations, resource, name))
}

// Denied reports whether err is a missing ACL.
func Denied(err error) bool { return (&shareq.RemedyError{Err: err}).Is(shareq.ErrMissingACL) }

// Missing reports whether err is about a topic that does not exist, or whose name is too long for one.
func Missing(err error) bool {
	return errors.Is(err, kerr.UnknownTopicOrPartition) || errors.Is(err, kerr.InvalidTopicException)
}

// ResponseError turns a response's code and message into an error.
func ResponseError(code int16, message *string) error {
	err := kerr.ErrorForCode(code)
	if err != nil && message != nil && *message != "" {
		return fmt.Errorf("%w (%s)", err, *message)
	}
	return err
}

// RideOut repeats a request for a few seconds while Kafka calls its error a passing one.
func RideOut(ctx context.Context, request func() error) error {
	return repeat(ctx, rideOutTime, request, kerr.IsRetriable)
}

// AwaitCoordinator repeats a request about a group for a few seconds while it has no coordinator, as on
// a new cluster. It also does so after a broker has failed to answer: kgo asks only one where the
// coordinator is, and takes that one in turn from all that it knows, with the addresses that it was given.
func AwaitCoordinator(ctx context.Context, request func() error) error {
	return repeat(ctx, coordinatorTime, func() error { return passOverUnreachable(ctx, request) }, func(err error) bool {
		return errors.Is(err, kerr.CoordinatorNotAvailable) || errors.Is(err, kerr.CoordinatorLoadInProgress) || errors.Is(err, kerr.NotCoordinator)
	})
}

// passOverUnreachable repeats a request that has failed on the network. The time
// counts from the first failure, which for a broker that is silent comes late.
func passOverUnreachable(ctx context.Context, request func() error) error {
	unreachable := func(err error) bool {
		_, network := errors.AsType[*net.OpError](err)
		return (network || kgo.IsRetryableBrokerErr(err)) && ctx.Err() == nil
	}
	if err := request(); !unreachable(err) {
		return err
	}
	return repeat(ctx, rideOutTime, request, unreachable)
}

// settle repeats a step while its error is one that passes by itself.
func settle(ctx context.Context, step func() error) error {
	return repeat(ctx, settleTime, step, func(err error) bool { return errors.Is(err, errNotYet) || kerr.IsRetriable(err) })
}

func repeat(ctx context.Context, patience time.Duration, step func() error, passes func(error) bool) error {
	deadline := time.Now().Add(patience)
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		err := step()
		if err == nil || !passes(err) || time.Now().After(deadline) {
			return err
		}
		if !idle.Sleep(ctx, pause) {
			return fmt.Errorf("%w, after: %w", ctx.Err(), err)
		}
	}
}
