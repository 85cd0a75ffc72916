package cli

import (
	"cmp"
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

// webAccess decides who may use `shareq web`.
type webAccess struct {
	password string // "" if none is asked for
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
// and read it. It also has the browser ask for the password.
func (a webAccess) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !a.knowsHost(r.Host) {
			http.Error(w, "This server does not answer to that host name. Start it with --host NAME.", http.StatusMisdirectedRequest)
		} else if _, err := a.authorize(r); err != nil {
			w.Header().Set("WWW-Authenticate", `Basic realm="shareq", charset="UTF-8"`)
			http.Error(w, "Give your name and the password.", http.StatusUnauthorized)
		} else {
			next.ServeHTTP(w, r)
		}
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
		return web.User{Name: from, CanChange: !a.readOnly}, nil
	}
	name, password, _ := r.BasicAuth()
	given, right := sha256.Sum256([]byte(strings.TrimSpace(password))), sha256.Sum256([]byte(a.password))
	if subtle.ConstantTimeCompare(given[:], right[:]) == 0 {
		return web.User{}, errors.New("wrong password")
	}
	return web.User{Name: display.Clip(cmp.Or(strings.TrimSpace(name), "someone"), 64) + " at " + from, CanChange: !a.readOnly}, nil
}
