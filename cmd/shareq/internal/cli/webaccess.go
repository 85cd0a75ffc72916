package cli

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/shareq-go/shareq/internal/display"
	"github.com/shareq-go/shareq/web"
)

const minPasswordLength, maxPasswordBytes = 12, 1024

// signedInCookie spares a browser that has given the password the line of guesses. Alone it admits no one.
const signedInCookie = "shareq-signed-in"

// webAccess decides who may use `shareq web`.
type webAccess struct {
	password string // if there is none, the token is asked for
	token    string // the first segment of each path. Unlike a cookie, a browser shows that to no other port of the host.
	hosts    []string
	readOnly bool
}

func readPassword(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxPasswordBytes+1))
	switch password := strings.TrimSpace(strings.TrimPrefix(string(content), "\uFEFF")); {
	case err != nil:
		return "", err
	case len(content) > maxPasswordBytes:
		return "", fmt.Errorf("the file has over %d bytes; it must have only the password", maxPasswordBytes)
	case !utf8.ValidString(password) || strings.Contains(password, "\x00"):
		return "", errors.New("the file is not UTF-8 text; save it as UTF-8")
	case strings.ContainsFunc(password, unicode.IsControl):
		return "", errors.New("the file must have only the password, on one line")
	case utf8.RuneCountInString(password) < minPasswordLength:
		return "", fmt.Errorf("the password must have at least %d characters", minPasswordLength)
	default:
		return password, nil
	}
}

// guard checks the Host header, so that no other site can point a name of its own at this server
// and read it. It then asks for the password or the token.
func (a webAccess) guard(next http.Handler) http.Handler {
	if a.password != "" {
		next = a.askForPassword(next)
	} else {
		next = a.askForToken(next)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if a.knowsHost(r.Host) {
			next.ServeHTTP(w, r)
		} else {
			http.Error(w, "This server does not answer to that host name. Start it with --host NAME.", http.StatusMisdirectedRequest)
		}
	})
}

// askForToken never keeps the right one waiting. It is too long to be found at any speed.
func (a webAccess) askForToken(next http.Handler) http.Handler {
	guesses := newGuessLimiter()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch _, err := a.authorize(r); {
		case err != nil:
			_ = guesses.await(r.Context(), r.RemoteAddr, false) // the answer is the same
			http.Error(w, "Open the address that `shareq web` printed. It has a token, which is new at each start.", http.StatusForbidden)
		case r.URL.Path == "/"+a.token:
			http.Redirect(w, r, r.URL.Path+"/", http.StatusSeeOther) // for the pages' links to be relative to
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func (a webAccess) askForPassword(next http.Handler) http.Handler {
	guesses := newGuessLimiter()
	signedIn := &http.Cookie{Name: signedInCookie, Value: rand.Text(), Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, err := a.authorize(r)
		right := err == nil
		_, _, hasPassword := r.BasicAuth()
		cookie, err := r.Cookie(signedInCookie)
		isKnown := right && err == nil && sameSecret(cookie.Value, signedIn.Value)
		if hasPassword && !isKnown && guesses.await(r.Context(), r.RemoteAddr, right) != nil {
			http.Error(w, "Too many wrong passwords are being tried. Try again in a moment.", http.StatusTooManyRequests)
			return
		}
		if !right {
			w.Header().Set("WWW-Authenticate", `Basic realm="shareq", charset="UTF-8"`)
			http.Error(w, "Give your name and the password.", http.StatusUnauthorized)
			return
		}
		if !isKnown {
			http.SetCookie(w, signedIn)
		}
		next.ServeHTTP(w, r)
	})
}

func (a webAccess) knowsHost(hostAndPort string) bool {
	host := hostName(hostAndPort)
	_, err := netip.ParseAddr(host)
	return err == nil || host == "localhost" || slices.ContainsFunc(a.hosts, func(known string) bool { return hostName(known) == host })
}

// hostName takes a name with or without a port, or a whole URL.
func hostName(text string) string {
	if whole, err := url.Parse(text); err == nil && whole.Host != "" {
		text = whole.Host
	}
	return strings.TrimSuffix(strings.ToLower((&url.URL{Host: text}).Hostname()), ".")
}

func (a webAccess) authorize(r *http.Request) (web.User, error) {
	from := hostName(r.RemoteAddr)
	if a.password == "" {
		token, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
		if !sameSecret(token, a.token) {
			return web.User{}, errors.New("wrong token")
		}
		return web.User{Name: from, CanChange: !a.readOnly}, nil
	}
	name, password, _ := r.BasicAuth()
	if !sameSecret(strings.TrimSpace(password), a.password) {
		return web.User{}, errors.New("wrong password")
	}
	return web.User{Name: display.Clip(cmp.Or(strings.TrimSpace(name), "someone"), 64) + " at " + from, CanChange: !a.readOnly}, nil
}

// sameSecret takes a time that tells nothing of the secret, not even its length.
func sameSecret(given, secret string) bool {
	a, b := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(secret))
	return subtle.ConstantTimeCompare(a[:], b[:]) == 1
}
