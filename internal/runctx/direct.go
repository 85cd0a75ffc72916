package runctx

// Routes is embedded in shareq.Mux. It tells the worker which jobs go straight to a typed
// handler, and has no exported method, so it gives users no new name.
type Routes struct {
	unwrapped     map[string]bool
	hasMiddleware bool
}

func (r *Routes) routes() *Routes { return r }

type embedsRoutes interface{ routes() *Routes }

// NoteUnwrapped says that a kind has a typed handler, and no middleware of its own.
func NoteUnwrapped(mux embedsRoutes, kind string) {
	r := mux.routes()
	if r.unwrapped == nil {
		r.unwrapped = map[string]bool{}
	}
	r.unwrapped[kind] = true
}

// NoteMiddleware says that the mux wraps every job.
func NoteMiddleware(mux embedsRoutes) { mux.routes().hasMiddleware = true }

// IsDirect reports whether no code of the user's gets the *Message of a kind's jobs, or
// waits for one of them to join a bulk handler's call.
func IsDirect(mux embedsRoutes, kind string) bool {
	r := mux.routes()
	return !r.hasMiddleware && r.unwrapped[kind]
}
