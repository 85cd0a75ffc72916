package web

import (
	"crypto/sha256"
	"encoding/hex"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/inspect"
)

// pauseBanner is a pause as one user may see it.
type pauseBanner struct {
	ID    string
	Match inspect.Match
	Since time.Time
}

// pauseID names a pause in a link, where its headers' values must not appear.
func pauseID(m inspect.Match) string {
	sum := sha256.Sum256([]byte(m.String()))
	return hex.EncodeToString(sum[:16])
}

// Banners returns the pauses with their headers redacted, since those are values from jobs.
func (r *request) Banners(pauses []inspect.Pause) []pauseBanner {
	banners := make([]pauseBanner, len(pauses))
	for i, pause := range pauses {
		named := Payload{Kind: pause.Match.Kind}
		for name, value := range pause.Match.Header {
			named.Headers = append(named.Headers, kgo.RecordHeader{Key: name, Value: []byte(value)})
		}
		shown := pause.Match
		shown.Header = map[string]string{}
		for name := range pause.Match.Header {
			shown.Header[name] = "…" // if the hook drops the header
		}
		for _, header := range r.redact(r.Queue, named).Headers {
			if _, paused := shown.Header[header.Key]; paused {
				shown.Header[header.Key] = string(header.Value)
			}
		}
		banners[i] = pauseBanner{pauseID(pause.Match), shown, pause.Since}
	}
	return banners
}
