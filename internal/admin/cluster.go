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

	"github.com/shareq-go/shareq/internal/kafkaopts"
)

const (
	reachTimeout    = 9 * time.Second
	minShareVersion = 2 // of ShareFetch and ShareAcknowledge: RENEW and record_limit
)

// CheckCluster reports a cluster that cannot be reached or lacks share groups.
func CheckCluster(ctx context.Context, client *kgo.Client) error {
	ctx, cancel := context.WithTimeout(ctx, reachTimeout)
	defer cancel()
	req := kmsg.NewPtrApiVersionsRequest()
	req.ClientSoftwareName, req.ClientSoftwareVersion = "shareq", "1"
	// Ping tries each broker once, so it keeps the cause that retries would hide behind a deadline.
	var offers *kmsg.ApiVersionsResponse
	refused := func(err error) bool {
		return errors.Is(err, kerr.SaslAuthenticationFailed) || errors.Is(err, kerr.UnsupportedSaslMechanism)
	}
	err := repeat(ctx, rideOutTime, func() (err error) {
		if err = kafkaopts.Ping(ctx, client); err == nil {
			offers, err = req.RequestWith(ctx, client)
		}
		return err
	}, func(err error) bool { return !refused(err) })
	switch {
	case refused(err):
		return Remedy(err, "the broker refused the login: "+err.Error(), "check the SASL mechanism and its credentials")
	case err != nil:
		return Remedy(err, fmt.Sprintf("cannot reach Kafka at %v: %v", client.OptValue(kgo.SeedBrokers), err), "check the addresses, and whether the listener wants TLS or SASL")
	}
	return checkOffers(offers)
}

func checkOffers(offers *kmsg.ApiVersionsResponse) error {
	for _, key := range []kmsg.Key{kmsg.ShareFetch, kmsg.ShareAcknowledge} {
		if !slices.ContainsFunc(offers.ApiKeys, func(api kmsg.ApiVersionsResponseApiKey) bool {
			return api.ApiKey == key.Int16() && api.MaxVersion >= minShareVersion
		}) {
			return Remedy(nil, fmt.Sprintf("the broker does not offer %s v%d, so it has no share groups with lock renewal", key.Name(), minShareVersion), "use Kafka 4.2.1 or later")
		}
	}
	// A broker that lists no features at all is left to answer for itself.
	if len(offers.FinalizedFeatures) > 0 && !slices.ContainsFunc(offers.FinalizedFeatures, func(f kmsg.ApiVersionsResponseFinalizedFeature) bool {
		return f.Name == "share.version" && f.MaxVersionLevel >= 1
	}) {
		return Remedy(nil, "share groups are turned off", "run: kafka-features.sh upgrade --feature share.version=1")
	}
	return nil
}

// CheckGroupTypes reports an id, of those meant for share groups, that a group of another type has.
func CheckGroupTypes(ctx context.Context, client *kgo.Client, groups ...string) error {
	// A broker that cannot answer hides nothing for long: the first heartbeat finds the same fault.
	others, _ := kadm.NewClient(client).ListGroupsByType(ctx, []string{"classic", "consumer", "streams"})
	for _, group := range groups {
		if other, ok := others[group]; ok && other.GroupType != "share" {
			return Remedy(nil, fmt.Sprintf("group id %q is taken by a consumer group", group), "choose another Group, or delete that one")
		}
	}
	return nil
}
