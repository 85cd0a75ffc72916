package web

import (
	"context"
	"slices"
	"sync"

	"crypto/rand"
	"crypto/sha256"

	"github.com/shareq-go/shareq/inspect"
)

const keptSubmissions = 1000

// submissions is the last forms that were sent, so that one which is sent twice is carried out once.
type submissions struct {
	mu   sync.Mutex
	list []*submission // the oldest first
}

type submission struct {
	key  [sha256.Size]byte
	done chan struct{} // closed once next and err are set
	next string
	err  error
}

// Token is for the field "once" of a form.
func (*request) Token() string { return rand.Text() }

// once carries a change out, unless its user has just sent the same form with the same token. The work outlasts
// its request, since a browser drops that at the second click.
func (r *request) once(work func(context.Context, *request) (next string, err error)) (string, error) {
	ctx, cancel := context.WithTimeout(inspect.WithUser(r.handler.life, r.User.Name), changeTimeout)
	defer cancel()
	if r.param("once") == "" {
		return work(ctx, r)
	}
	s, isFirst := r.handler.submissions.begin(sha256.Sum256([]byte(r.User.Name + "\x00" + r.Route + "?" + r.http.Form.Encode())))
	if !isFirst {
		<-s.done
		return s.next + "&twice=yes", s.err
	}
	defer close(s.done)
	if s.next, s.err = work(ctx, r); s.err != nil {
		r.handler.submissions.forget(s) // so that the user can try again
	}
	return s.next, s.err
}

func (all *submissions) begin(key [sha256.Size]byte) (s *submission, isFirst bool) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if i := slices.IndexFunc(all.list, func(s *submission) bool { return s.key == key }); i >= 0 {
		return all.list[i], false
	}
	s = &submission{key: key, done: make(chan struct{})}
	all.list = append(all.list[max(len(all.list)+1-keptSubmissions, 0):], s)
	return s, true
}

func (all *submissions) forget(s *submission) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.list = slices.DeleteFunc(all.list, func(other *submission) bool { return other == s })
}
