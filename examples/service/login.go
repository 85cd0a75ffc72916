package main

import (
	"cmp"
	"crypto/subtle"
	"errors"
	"net/http"
	"os"
	"strings"

	"github.com/shareq-go/shareq/web"
)

// authorize stands in for the program's own login, which would look up the request's session.
func authorize(r *http.Request) (web.User, error) {
	name, given, _ := r.BasicAuth()
	is := func(variable string) bool {
		right := strings.TrimSpace(os.Getenv(variable))
		return right != "" && subtle.ConstantTimeCompare([]byte(given), []byte(right)) == 1
	}
	if !is("ADMIN_PASSWORD") && !is("VIEWER_PASSWORD") {
		return web.User{}, errors.New("wrong password")
	}
	return web.User{Name: cmp.Or(name, "someone"), CanChange: is("ADMIN_PASSWORD")}, nil
}

func askForPassword(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, err := authorize(r); err != nil {
			w.Header().Set("WWW-Authenticate", `Basic realm="jobs"`)
			http.Error(w, "Give ADMIN_PASSWORD or VIEWER_PASSWORD.", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}
