package stress

import (
	"crypto/rand"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

const largeJob = 900_000

// producer enqueues jobs with one payload, to its partitions in turn.
type producer struct {
	q          *queue
	client     *kgo.Client
	target     *shareq.Queue
	payload    []byte
	partitions []int32
}

// producer compresses nothing unless the options say so.
func (q *queue) producer(payload []byte, opts ...kgo.Opt) *producer {
	q.b.Helper()
	client := q.NewClient(append([]kgo.Opt{
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.MaxBufferedBytes(256 << 20),
		kgo.MaxBufferedRecords(100_000),
	}, opts...)...)
	target, err := shareq.NewQueue(client, q.name)
	kafkatest.Must(q.b, err)
	p := &producer{q: q, client: client, target: target, payload: payload}
	for partition := range q.partitions {
		p.partitions = append(p.partitions, partition)
	}
	return p
}

// to returns a producer for some of the partitions.
func (p producer) to(partitions ...int32) *producer {
	p.partitions = partitions
	return &p
}

// enqueue adds n jobs with the same options.
func (p *producer) enqueue(n int, opts ...shareq.EnqueueOption) jobs {
	p.q.b.Helper()
	return p.enqueueEach(n, func(int) []shareq.EnqueueOption { return opts })
}

// enqueueEach adds n jobs, and waits until Kafka has them.
func (p *producer) enqueueEach(n int, options func(job int) []shareq.EnqueueOption) jobs {
	b := p.q.b
	b.Helper()
	added := jobs{p.q.enqueued, p.q.enqueued + n}
	outcome := kgo.AbortingFirstErrPromise(p.client)
	for job := added.first; job < added.end; job++ {
		opts := append([]shareq.EnqueueOption{shareq.ID(strconv.Itoa(job))}, options(job)...)
		record, _, err := task.Record(b.Context(), p.target, p.payload, opts...)
		if err != nil {
			b.Fatal(err)
		}
		record.Partition = p.partitions[job%len(p.partitions)]
		p.client.Produce(b.Context(), record, outcome.Promise())
	}
	kafkatest.Must(b, p.client.Flush(b.Context()))
	kafkatest.Must(b, outcome.Err())
	p.q.enqueued = added.end
	return added
}

func incompressible(size int) []byte {
	payload := make([]byte, size)
	_, _ = rand.Read(payload) // never fails
	return payload
}

func compressible(size int) []byte { return make([]byte, size) }

var zstd = kgo.ProducerBatchCompression(kgo.ZstdCompression())
