package web

import (
	"bytes"
	"cmp"
	"context"
	"embed"
	"html/template"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shareq-go/shareq/internal/display"
)

const (
	// A page that takes longer than patience is sent in parts, with word of its progress.
	patience, progressEvery = 700 * time.Millisecond, 500 * time.Millisecond

	pageTimeout = 5 * time.Minute
)

//go:embed templates
var templateFiles embed.FS

// templates are parsed on first use, since every run of the command links this package.
var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(formats).ParseFS(templateFiles, "templates/*.html"))
})

// view is what a template gets.
type view[T any] struct {
	*request
	Title string
	Data  T
}

// searchProgress is the zero value until a search has reported.
type searchProgress struct{ Searched, Total int64 }

// page is a route that shows what load returns. Leaving the page ends load's context.
func page[T any](name, title string, load func(context.Context, *request) (T, error)) route {
	return route{http.MethodGet, func(r *request) {
		ctx, cancel := context.WithTimeout(r.http.Context(), pageTimeout)
		defer cancel()
		waiting := *r // load changes r
		waiting.Queue = r.handler.queues.find(r.param("queue"), r.param("group"))
		for _, o := range r.handler.operations.where(func(o *operation) bool { return o.ID == r.param("operation") }) {
			waiting.Queue = o.Queue
		}
		var progress atomic.Pointer[searchProgress]
		progress.Store(new(searchProgress))
		r.progress = func(searched, total int64) { progress.Store(&searchProgress{searched, total}) }

		loaded, began := make(chan struct{}), make(chan bool, 1)
		go func() { began <- waiting.showProgress(title, &progress, loaded) }()
		data, err := func() (T, error) {
			defer close(loaded)
			return load(ctx, r)
		}()
		status := http.StatusOK
		if err != nil {
			status = problemOf(err).status
		}
		if !<-began {
			r.begin(status, title)
		}
		if err != nil {
			write(r, "error", title, problemOf(err))
		} else {
			write(r, name, title, data)
		}
	}}
}

// showProgress reports whether it has begun the page.
func (r *request) showProgress(title string, progress *atomic.Pointer[searchProgress], loaded <-chan struct{}) (began bool) {
	for wait := patience; ; wait = progressEvery {
		select {
		case <-loaded:
			return began
		case <-time.After(wait):
		}
		if !began {
			r.w.Header().Set("X-Accel-Buffering", "no") // or nginx holds the parts back
			r.begin(http.StatusOK, title)
			began = true
		}
		write(r, "loading", title, progress.Load())
		_ = http.NewResponseController(r.w).Flush() // if a middleware cannot, the page comes whole
	}
}

func (r *request) begin(status int, title string) {
	r.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	r.w.WriteHeader(status)
	write(r, "begin", title, struct{}{})
}

func (r *request) showError(err error) {
	p := problemOf(err)
	title := cmp.Or(http.StatusText(p.status), "Error")
	r.begin(p.status, title)
	write(r, "error", title, p)
}

// write is the one way out for HTML. The template has escaped markup, and write spells out
// the control codes and broken bytes that are left.
func write[T any](r *request, name, title string, data T) {
	var html bytes.Buffer
	if err := templates().ExecuteTemplate(&html, name, view[T]{r, title, data}); err != nil {
		r.handler.cfg.Logger.Error("a page of the web interface cannot be rendered", "page", name, "error", err)
		html.WriteString("This page cannot be shown. The server's log says why.")
	}
	_, _ = io.WriteString(r.w, display.PrintableLines(html.String())) // it fails only if the page was left
}
