// Package jobview turns records into the state of a job, in one place for every reader.
//
// A job has records in up to five stores: a backlog, the timers, the gates, the dead letters and the
// statuses. job.go reads one record as a [Job], and resolve.go chooses among all that an id has. [View.Find]
// gathers those for some ids. [View.List] goes through the stores instead, and asks the same
// functions about each record that may be out of date, so the two agree.
//
// A View is safe for concurrent use, and starts no goroutine that outlasts a call.
package jobview
