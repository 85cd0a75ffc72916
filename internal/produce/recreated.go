package produce

import (
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

// produceByTopicID is the first version of Produce that names a topic by its id.
const produceByTopicID = 13

func hasStaleID(result kgo.ProduceResult) bool { return errors.Is(result.Err, kerr.UnknownTopicID) }

// produce sends again, to the topic that has the name now, the records that were refused for the topic's id.
func (w write) produce(ctx context.Context, records []*kgo.Record) kgo.ProduceResults {
	purges := w.topic.purges.Load()
	results := w.produceBetweenPurges(ctx, records)
	if !slices.ContainsFunc(results, hasStaleID) || !w.mayPurge() {
		return results
	}
	stale := map[*kgo.Record]bool{}
	for _, result := range results {
		stale[result.Record] = hasStaleID(result)
	}
	results = slices.DeleteFunc(results, hasStaleID)
	again := slices.DeleteFunc(slices.Clone(records), func(record *kgo.Record) bool { return !stale[record] })

	if result, settled := w.purgeIfRefused(ctx, again[0], purges); settled {
		results, again = append(results, result), again[1:]
	}
	return append(results, w.produceBetweenPurges(ctx, again)...)
}

func (w write) produceBetweenPurges(ctx context.Context, records []*kgo.Record) kgo.ProduceResults {
	if err := w.topic.producing.Acquire(ctx, 1); err != nil {
		results := make(kgo.ProduceResults, len(records))
		for i, record := range records {
			results[i] = kgo.ProduceResult{Record: record, Err: err}
		}
		return results
	}
	defer w.topic.producing.Release(1)
	return w.produceSync(ctx, records)
}

// mayPurge is false for a transactional client, which could then commit without the old topic's records.
// It is false too for a client that writes by name, which may have reached the new topic already.
func (s *Sender) mayPurge() bool {
	if s.client.OptValue(kgo.TransactionalID) != "" {
		return false
	}
	versions, _ := s.client.OptValue(kgo.MaxVersions).(*kversion.Versions)
	if versions == nil {
		return true
	}
	version, _ := versions.LookupMaxKeyVersion(kmsg.Produce.Int16())
	return version >= produceByTopicID
}

// purgeIfRefused sends one record while no other is on its way to the topic, and makes the client forget the
// topic if that is refused for its id too. It does nothing if there has been a purge since purges was read.
//
// A purge starts the sequence numbers at zero again. If the client had written to the topic as it is now, a broker
// could take the next jobs for duplicates, and confirm them without writing them. The lone refusal rules that out.
// Either the client made it, because it has seen a new id and has written nothing under that. Or a broker did,
// perhaps one that is only behind, and then kgo starts a new producer epoch, in which nothing is written yet.
func (w write) purgeIfRefused(ctx context.Context, record *kgo.Record, purges int64) (_ kgo.ProduceResult, settled bool) {
	patience, cancel := context.WithTimeout(ctx, maxTurnWait)
	defer cancel()
	if w.topic.purges.Load() != purges || w.topic.producing.Acquire(patience, all) != nil {
		return kgo.ProduceResult{}, false
	}
	held := int64(all)
	defer func() { w.topic.producing.Release(held) }()
	if w.topic.purges.Load() != purges {
		return kgo.ProduceResult{}, false
	}

	answer := make(chan kgo.ProduceResult, 1)
	go func() { answer <- w.produceSync(ctx, []*kgo.Record{record})[0] }()
	select {
	case result := <-answer:
		if !hasStaleID(result) {
			return result, true
		}
		w.client.PurgeTopicsFromProducing(w.topic.name)
		w.topic.purges.Add(1)
		return kgo.ProduceResult{}, false
	case <-patience.Done(): // the other sends have waited long enough, so this becomes one of them
		w.topic.producing.Release(held - 1)
		held = 1
		return <-answer, true
	}
}
