// Package web is a web interface to queues and their jobs: whether work is flowing, what is
// failing, and what has happened to a job, with the actions that put it right.
//
// A [Handler] needs only Kafka. Mount it at any path that ends in a slash, behind the
// program's own login:
//
//	ui, err := web.New(web.Config{Brokers: brokers, Authorize: authorize})
//	...
//	defer ui.Close()
//	routes.Handle("/admin/jobs/", ui)
package web
