package worker_test

import (
	"context"
	"crypto/rand"
	"strconv"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

// blobTask is a step with a payload of any size, which costs nothing to decode.
// The step is in its headers.
var blobTask = shareq.NewTask[[]byte]("blob")

// blobMux gives both steps and blobs to one handler.
func blobMux(handle func(context.Context, stepJob) error) *shareq.Mux {
	mux := stepMux(handle)
	blobTask.Handle(mux, func(ctx context.Context, job shareq.Job[[]byte]) error {
		n, err := strconv.Atoi(job.Header("n"))
		if err != nil {
			return shareq.Permanent(err)
		}
		return handle(ctx, stepJob{Message: job.Message, Args: step{Do: job.Header("do"), N: n}})
	})
	return mux
}

func (s step) asHeaders() []shareq.EnqueueOption {
	return []shareq.EnqueueOption{shareq.Header("do", s.Do), shareq.Header("n", strconv.Itoa(s.N))}
}

// addBlobs enqueues one job for each payload, and returns their ids.
func (r *rig) addBlobs(s step, payloads [][]byte, opts ...shareq.EnqueueOption) []string {
	r.t.Helper()
	ids, err := blobTask.EnqueueMany(r.t.Context(), r.queue, payloads, append(s.asHeaders(), opts...)...)
	kafkatest.Must(r.t, err)
	return ids
}

// randomPayloads returns n payloads that do not compress, alone or together.
func randomPayloads(n, size int) [][]byte {
	payloads := make([][]byte, n)
	for i := range payloads {
		payloads[i] = make([]byte, size)
		_, _ = rand.Read(payloads[i]) // never fails
	}
	return payloads
}
