// Package outbox enqueues jobs with a database transaction: they run if it commits, and never
// if it rolls back.
//
// [Dialect.Add] inserts jobs into the table shareq_outbox, and [Relay] moves the committed ones
// to Kafka. A relay has no cursor: it locks rows, produces them, deletes them and commits. So any
// number can run, a transaction may commit late, and a crash repeats a job under the same id.
//
// [Dialect.Once] is for the other direction: it makes a job's or a step's effect in the database happen exactly once.
//
// The package imports no database driver.
package outbox
