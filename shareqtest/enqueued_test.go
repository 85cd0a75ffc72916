package shareqtest_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/bubble"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/shareqtest"
)

func ExampleEnqueued() {
	t := new(standIn) // your test's *testing.T
	defer t.end()

	type Email struct{ To string }
	remind := shareq.NewTask[Email]("email.remind")
	broker := shareqtest.Start(t)
	if _, err := remind.Enqueue(t.Context(), broker.Queue("mail"), Email{To: "ada@example.com"}, shareq.After(72*time.Hour)); err != nil {
		t.Fatal(err)
	}

	for _, job := range shareqtest.Enqueued(broker, "mail", remind) {
		fmt.Println(job.Args.To, "in", job.Due.Sub(job.EnqueuedAt).Round(time.Hour))
	}
	// Output: ada@example.com in 72h0m0s
}

func TestEnqueuedReturnsOneTasksJobsInOrder(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		broker := shareqtest.Start(t)
		count := shareq.NewTask[int]("count")
		if jobs := shareqtest.Enqueued(broker, "mail", count); len(jobs) != 0 {
			t.Errorf("a new queue has %v", jobs)
		}
		numbers := make([]int, 50)
		for i := range numbers {
			numbers[i] = i
		}
		_, err := greet.Enqueue(t.Context(), broker.Queue("mail"), "another kind")
		kafkatest.Must(t, err)
		ids, err := count.EnqueueMany(t.Context(), broker.Queue("mail"), numbers, shareq.Header("tenant", "acme"))
		kafkatest.Must(t, err)

		jobs := shareqtest.Enqueued(broker, "mail", count)
		if len(jobs) != len(ids) {
			t.Fatalf("%d jobs, want %d", len(jobs), len(ids))
		}
		for i, job := range jobs {
			if job.Args != i || job.ID != ids[i] || job.Header("tenant") != "acme" || !job.Due.IsZero() {
				t.Fatalf("job %d is %+v", i, job)
			}
		}
	})
}

// fatalCatcher ends only the goroutine that calls Fatalf.
type fatalCatcher struct {
	testing.TB
	message chan string
}

func (f fatalCatcher) Fatalf(format string, args ...any) {
	f.message <- fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func TestEnqueuedFailsTheTestForAJobOfAnotherType(t *testing.T) {
	catcher := fatalCatcher{t, make(chan string, 1)}
	broker := shareqtest.Start(catcher)
	_, err := greet.Enqueue(t.Context(), broker.Queue("mail"), "text", shareq.ID("a"))
	kafkatest.Must(t, err)
	go func() {
		defer close(catcher.message)
		shareqtest.Enqueued(broker, "mail", shareq.NewTask[int](greet.Kind()))
	}()
	if message := <-catcher.message; !strings.Contains(message, `job "a": shareq: cannot decode`) {
		t.Errorf("the test ended with %q", message)
	}
}

func TestEnqueuedLeavesOutOpenAndAbortedTransactions(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		broker, count := shareqtest.Start(t), shareq.NewTask[int]("count")
		producer, err := kgo.NewClient(append(broker.Client().Opts(), kgo.TransactionalID("counter"))...)
		kafkatest.Must(t, err)
		defer producer.Close()
		queue, err := shareq.NewQueue(producer, broker.Queue("mail").Name())
		kafkatest.Must(t, err)
		begin := func(n int) {
			kafkatest.Must(t, producer.BeginTransaction())
			_, err := count.Enqueue(t.Context(), queue, n)
			kafkatest.Must(t, err)
		}
		begin(1)
		kafkatest.Must(t, producer.EndTransaction(t.Context(), kgo.TryAbort))
		begin(2)
		kafkatest.Must(t, producer.EndTransaction(t.Context(), kgo.TryCommit))
		begin(3)
		if jobs := shareqtest.Enqueued(broker, "mail", count); len(jobs) != 1 || jobs[0].Args != 2 {
			t.Errorf("got %d jobs, want only the committed one", len(jobs))
		}
	})
}
