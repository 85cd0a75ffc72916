package kafkalog

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/wire"
)

// LookUpOutcomes sets the outcome of each of the wanted positions that lies in a span, before the
// partition's oldest open transaction. It decodes nothing. A record that retention has removed
// since it was fetched counts as committed, because nothing can show otherwise.
func LookUpOutcomes(ctx context.Context, client *kgo.Client, topic string, span Span, wanted map[wire.Position]Outcome) error {
	at := wire.Position{Topic: topic, Partition: span.Partition, Offset: span.Start}
	for answer, err := range responses(ctx, client, topic, span, true) {
		if err != nil {
			return err
		}
		for batches := answer.Batches; batches.More() && at.Offset < span.End; batches.skip() {
			header, aborted := batches.header(), batches.isAborted()
			for ; at.Offset < min(header.end, span.End); at.Offset++ {
				if _, isWanted := wanted[at]; isWanted && aborted && at.Offset >= header.first {
					wanted[at] = TxAborted
				} else if isWanted {
					wanted[at] = TxCommitted
				}
			}
		}
	}
	return nil
}
