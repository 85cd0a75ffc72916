package cli

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shareq-go/shareq/internal/bubble"
)

const testPassword = "correct horse battery"

// guarded is a server's guard in front of an empty page.
type guarded struct{ http.Handler }

func guard(access webAccess) guarded {
	return guarded{access.guard(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))}
}

func (g guarded) ask(ctx context.Context, from, path, password string, cookies ...*http.Cookie) *httptest.ResponseRecorder {
	req := httptest.NewRequestWithContext(ctx, http.MethodGet, "http://127.0.0.1"+path, nil)
	req.RemoteAddr = from + ":1024"
	req.SetBasicAuth("ada", password)
	for _, cookie := range cookies {
		req.AddCookie(cookie)
	}
	response := httptest.NewRecorder()
	g.ServeHTTP(response, req)
	return response
}

// wantAdmitted fails the test unless a request gets its page within a time of the test's bubble.
func wantAdmitted(t *testing.T, who string, within time.Duration, ask func() *httptest.ResponseRecorder) {
	t.Helper()
	began := time.Now()
	if status := ask().Code; status != http.StatusOK || time.Since(began) > within {
		t.Errorf("%s gets %d after %v", who, status, time.Since(began))
	}
}

func TestWrongPasswordsAreSlowedAndLockNoOneOut(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		g, ctx := guard(webAccess{password: testPassword}), t.Context()
		cookies := g.ask(ctx, "127.0.0.1", "/", testPassword).Result().Cookies()

		// Neither many connections nor many addresses of this machine speed the guesses up.
		const guesses = 20
		var guessers sync.WaitGroup
		began := time.Now()
		for n := range guesses {
			guessers.Go(func() { g.ask(ctx, fmt.Sprint("127.0.0.", n+1), "/", fmt.Sprint("guess ", n)) })
		}
		synctest.Wait()
		wantAdmitted(t, "a browser that was signed in", 0, func() *httptest.ResponseRecorder {
			return g.ask(ctx, "127.0.0.1", "/", testPassword, cookies...)
		})
		impatient, hangUp := context.WithTimeout(ctx, time.Second/2)
		defer hangUp()
		if status := g.ask(impatient, "127.0.0.1", "/", testPassword).Code; status != http.StatusTooManyRequests {
			t.Errorf("a guess out of its turn gets %d", status)
		}
		wantAdmitted(t, "a new browser", guesses*time.Second, func() *httptest.ResponseRecorder {
			return g.ask(ctx, "127.0.0.1", "/", testPassword)
		})
		guessers.Wait()
		if took := time.Since(began); took < guesses*time.Second {
			t.Errorf("%d guesses took %v", guesses, took)
		}
		if status := g.ask(ctx, "127.0.0.1", "/", "guess", cookies...).Code; status != http.StatusUnauthorized {
			t.Errorf("the cookie without the password gets %d", status)
		}

		for range 1000 {
			guessers.Go(func() { g.ask(ctx, "127.0.0.1", "/", "guess") })
		}
		time.Sleep(time.Minute)
		wantAdmitted(t, "a new browser, a minute after a flood", 0, func() *httptest.ResponseRecorder {
			return g.ask(ctx, "127.0.0.1", "/", testPassword)
		})
		guessers.Wait()
	})
}

func TestWrongTokensAreSlowedAndTheRightOneNever(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		g, ctx := guard(webAccess{token: "RIGHT"}), t.Context()
		const guesses = 20
		var guessers sync.WaitGroup
		began := time.Now()
		for n := range guesses {
			guessers.Go(func() {
				if status := g.ask(ctx, "127.0.0.1", fmt.Sprint("/RIGHT", n, "/"), "").Code; status != http.StatusForbidden {
					t.Errorf("a wrong token gets %d", status)
				}
			})
		}
		synctest.Wait()
		wantAdmitted(t, "the operator", 0, func() *httptest.ResponseRecorder { return g.ask(ctx, "127.0.0.1", "/RIGHT/jobs", "") })
		guessers.Wait()
		if took := time.Since(began); took < guesses*time.Second {
			t.Errorf("%d guesses took %v", guesses, took)
		}
	})
}
