// Package admin checks and prepares the topics and groups of a queue. Its errors
// name the cause and the remedy.
package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	reachTimeout    = 6 * time.Second
	minShareVersion = 2 // of ShareFetch and ShareAcknowledge: RENEW and record_limit
)

// CheckCluster reports a cluster that cannot be reached or lacks share groups.
func CheckCluster(ctx context.Context, client *kgo.Client) error {
	ctx, cancel := context.WithTimeout(ctx, reachTimeout)
	defer cancel()
	req := kmsg.NewPtrApiVersionsRequest()
	req.ClientSoftwareName, req.ClientSoftwareVersion = "shareq", "1"
	// Ping tries each broker once, so it keeps the cause that retries would hide behind a deadline.
	err := client.Ping(ctx)
	var offers *kmsg.ApiVersionsResponse
	if err == nil {
		offers, err = req.RequestWith(ctx, client)
	}
	switch {
	case errors.Is(err, kerr.SaslAuthenticationFailed), errors.Is(err, kerr.UnsupportedSaslMechanism):
		return fmt.Errorf("the broker refused the login: %w; check the SASL mechanism, user name and password", err)
	case err != nil:
		return fmt.Errorf("cannot reach Kafka at %v: %w; check the addresses, and whether the listener wants TLS or SASL", client.OptValue(kgo.SeedBrokers), err)
	}
	return checkOffers(offers)
}

func checkOffers(offers *kmsg.ApiVersionsResponse) error {
	for _, key := range []kmsg.Key{kmsg.ShareFetch, kmsg.ShareAcknowledge} {
		if !slices.ContainsFunc(offers.ApiKeys, func(api kmsg.ApiVersionsResponseApiKey) bool {
			return api.ApiKey == key.Int16() && api.MaxVersion >= minShareVersion
		}) {
			return fmt.Errorf("the broker does not offer %s v%d, so it has no share groups with lock renewal; use Kafka 4.2.1 or later", key.Name(), minShareVersion)
		}
	}
	// A broker that lists no features at all is left to answer for itself.
	if len(offers.FinalizedFeatures) > 0 && !slices.ContainsFunc(offers.FinalizedFeatures, func(f kmsg.ApiVersionsResponseFinalizedFeature) bool {
		return f.Name == "share.version" && f.MaxVersionLevel >= 1
	}) {
		return errors.New("share groups are turned off; run: kafka-features.sh upgrade --feature share.version=1")
	}
	return nil
}

// CheckGroupTypes reports an id, of those meant for share groups, that a group of another type has.
func CheckGroupTypes(ctx context.Context, client *kgo.Client, groups ...string) error {
	// A broker that cannot answer hides nothing for long: the first heartbeat finds the same fault.
	others, _ := kadm.NewClient(client).ListGroupsByType(ctx, []string{"classic", "consumer", "streams"})
	for _, group := range groups {
		if other, ok := others[group]; ok && other.GroupType != "share" {
			return fmt.Errorf("group id %q is taken by a consumer group; choose another Group, or delete that one", group)
		}
	}
	return nil
}

// Denied reports whether err is a missing ACL.
func Denied(err error) bool {
	return errors.Is(err, kerr.TopicAuthorizationFailed) || errors.Is(err, kerr.GroupAuthorizationFailed) ||
		errors.Is(err, kerr.ClusterAuthorizationFailed)
}

// settle repeats a step while its error is one that passes by itself, as when a
// change has yet to reach every broker.
func settle(ctx context.Context, step func() error) error {
	deadline := time.Now().Add(30 * time.Second)
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		err := step()
		if !errors.Is(err, errNotYet) && !kerr.IsRetriable(err) || time.Now().After(deadline) {
			return err
		}
		select {
		case <-ctx.Done():
			return errors.Join(ctx.Err(), err)
		case <-time.After(pause):
		}
	}
}

var errNotYet = errors.New("the change has not reached every broker")

// ResponseError turns a response's code and message into an error.
func ResponseError(code int16, message *string) error {
	err := kerr.ErrorForCode(code)
	if err != nil && message != nil && *message != "" {
		return fmt.Errorf("%w (%s)", err, *message)
	}
	return err
}
