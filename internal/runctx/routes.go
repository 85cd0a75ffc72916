package runctx

import "time"

// Route is what a worker needs to know of one kind's handler.
type Route struct {
	KeepStatus time.Duration // zero unless the task is tracked
	Gathering  *Gathering    // nil unless the handler takes many jobs in a call
	Unwrapped  bool          // the handler is typed, and has no middleware of its own
}

// Gathering has the fields of shareq.Bulk.
type Gathering struct {
	Size int
	Wait time.Duration
}

// Routes is embedded in shareq.Mux. It has no exported method, so it gives the worker
// what was registered and users no new name.
type Routes struct{ registered Registered }

// Registered is what a mux has been given.
type Registered struct {
	Kinds                      map[string]*Route
	HasMiddleware, HasFallback bool
}

func (r *Routes) routes() *Routes { return r }

// RoutesOf returns what a mux has been given, for the mux to add to and the worker to read.
func RoutesOf(mux interface{ routes() *Routes }) *Registered { return &mux.routes().registered }

// IsDirect reports whether no code of the user's gets the *Message of a kind's jobs, or
// waits for one of them to join a bulk handler's call.
func (r *Registered) IsDirect(kind string) bool {
	route := r.Kinds[kind]
	return !r.HasMiddleware && route != nil && route.Unwrapped
}
