// Package shareq runs background jobs on Kafka share groups.
//
// This package is the vocabulary that producers and workers share. Declare a
// [Task] once:
//
//	var SendEmail = shareq.NewTask[Email]("email.send")
//
// A producer enqueues jobs to a [Queue], which is a topic:
//
//	queue, err := shareq.NewQueue(kafka, "mail")
//	id, err := SendEmail.Enqueue(ctx, queue, Email{To: to}, shareq.After(time.Minute))
//
// A worker registers handlers on a [Mux] and gives that to package worker:
//
//	SendEmail.Handle(mux, func(ctx context.Context, job shareq.Job[Email]) error {
//		return mailer.Send(ctx, job.ID, job.Args)
//	})
//
// # What a handler returns
//
// Nil ends the job. Any other error, or a panic, is retried by the
// [RetryPolicy], and the job becomes a [DeadLetter] when its attempts run out.
// [Permanent], [RetryAfter] and [Snooze] ask for something else.
//
// # At least once
//
// A job can run twice, for instance when its worker dies after the work and
// before the acknowledgement. Its ID is the same each time, so give
// [Message.IdempotencyKey], which is made from that, to whatever the handler does.
package shareq
