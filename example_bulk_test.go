package shareq_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/shareq-go/shareq"
)

func ExampleTask_HandleMany() {
	insert := shareq.NewTask[int]("row.insert")
	mux := shareq.NewMux()
	insert.HandleMany(mux, shareq.Bulk{Size: 500, Wait: time.Second}, func(_ context.Context, jobs []shareq.Job[int]) error {
		errs := make(shareq.JobErrors, len(jobs))
		for i, job := range jobs {
			if job.Args < 0 {
				errs[i] = shareq.Permanent(errors.New("the amount is negative"))
			}
		}
		return errs
	})

	// Outside a worker, each job is a call of its own.
	for _, value := range []string{"7", "-7"} {
		outcome, _ := shareq.OutcomeOf(mux.Handle(context.Background(), &shareq.Message{Kind: "row.insert", Value: []byte(value)}))
		fmt.Println(outcome)
	}
	// Output:
	// succeeded
	// rejected
}
