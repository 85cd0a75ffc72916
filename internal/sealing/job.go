package sealing

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"strings"

	"github.com/shareq-go/shareq/seal"
)

// Job seals and opens the values of one job. If the job is not sealed, its methods return what they are given,
// whatever that looks like. The zero value is such a job, in a process without keys.
//
// To open a value fails with [ErrDamaged], [seal.ErrErased] or an [*UnavailableError].
type Job struct {
	Keys *Keyring
	// Seal is nil unless the job is sealed.
	Seal *Subject

	// key is that of the job's arguments. A run keeps it and seals all else with it, so that sealing cannot fail.
	key *tenantKey
}

// Other returns a signal or a child of the job.
func (j *Job) Other(seal *Subject) *Job { return &Job{Keys: j.Keys, Seal: seal} }

// SealValue seals a new job's arguments with its tenant's current key.
func (k *Keyring) SealValue(ctx context.Context, s Subject, plain []byte) ([]byte, error) {
	if !s.isText() {
		return nil, errors.New("its kind or its tenant is not UTF-8")
	}
	key, err := k.key(ctx, s.Tenant, nil)
	if err != nil {
		return nil, err
	}
	return s.seal(key, Value, plain), nil
}

// OpenValue opens the job's arguments. It must succeed before anything is sealed, and before the job is shared among goroutines.
func (j *Job) OpenValue(ctx context.Context, value []byte) (plain []byte, err error) {
	if j.Seal == nil {
		return value, nil
	}
	plain, j.key, err = j.open(ctx, Value, value)
	return plain, err
}

// IsErased asks again for the key that [Job.OpenValue] has used, which may have been cached before an erasure.
func (j *Job) IsErased(ctx context.Context) bool {
	if j.Seal == nil {
		return false
	}
	j.Keys.forget(keyName{tenant: j.Seal.Tenant, id: j.key.id})
	_, err := j.Keys.key(ctx, j.Seal.Tenant, []byte(j.key.id))
	return errors.Is(err, seal.ErrErased)
}

func (j *Job) open(ctx context.Context, purpose Purpose, sealed []byte) (plain []byte, key *tenantKey, err error) {
	e, err := j.Seal.parse(purpose, sealed)
	if errors.Is(err, errNewerVersion) {
		return nil, nil, &UnavailableError{Cause: err}
	}
	if key = j.key; err == nil && (key == nil || string(e.keyID) != key.id) {
		key, err = j.Keys.key(ctx, j.Seal.Tenant, e.keyID)
	}
	if err == nil {
		plain, err = e.open(key)
	}
	if err != nil {
		return nil, nil, err
	}
	return plain, key, nil
}

// AsJSON returns a sealed value as a string of base64, for a place that holds JSON.
func AsJSON(sealed []byte) json.RawMessage {
	data, _ := json.Marshal(sealed) // it always encodes
	return data
}

// SealJSON returns JSON. Nothing stays nothing.
func (j *Job) SealJSON(purpose Purpose, data json.RawMessage) json.RawMessage {
	if j.Seal == nil || len(data) == 0 {
		return data
	}
	return AsJSON(j.Seal.seal(j.key, purpose, data))
}

// OpenJSON undoes [Job.SealJSON].
func (j *Job) OpenJSON(ctx context.Context, purpose Purpose, data json.RawMessage) (json.RawMessage, error) {
	if j.Seal == nil || len(data) == 0 {
		return data, nil
	}
	var sealed []byte
	if json.Unmarshal(data, &sealed) != nil {
		return nil, ErrDamaged
	}
	plain, _, err := j.open(ctx, purpose, sealed)
	return plain, err
}

// The error of a sealed job is shareq's own words, the user's, or the first and then the second. The user's
// are textMark and a sealed value in base64, and so can be passed on and added to by code that has no key.
const (
	textMark = "shareq-sealed:"

	// maxTextBytes keeps a sealed text, with the words before it, within what a record holds of an error.
	maxTextBytes = 1 << 10

	// Hidden stands for a text that is not opened.
	Hidden = "(sealed)"
)

// SealText seals the first KiB of an error's text.
func (j *Job) SealText(text string) string {
	if j.Seal == nil || text == "" {
		return text
	}
	if len(text) > maxTextBytes {
		text = strings.ToValidUTF8(text[:maxTextBytes-len("…")], "") + "…"
	}
	return textMark + base64.StdEncoding.EncodeToString(j.Seal.seal(j.key, Error, []byte(text)))
}

// OpenText undoes [Job.SealText]. Beside an error it returns what [Subject.HideText] does.
func (j *Job) OpenText(ctx context.Context, text string) (string, error) {
	before, encoded, found := cutSealed(text)
	if j.Seal == nil || !found {
		return text, nil
	}
	sealed, _ := base64.StdEncoding.DecodeString(encoded) // or else the checksum fails
	plain, _, err := j.open(ctx, Error, sealed)
	if err != nil {
		return before + Hidden, err
	}
	return before + strings.ToValidUTF8(string(plain), "?"), nil
}

// HideText puts [Hidden] in place of the sealed part of a text. A nil subject is a job that is not sealed.
func (s *Subject) HideText(text string) string {
	if before, _, found := cutSealed(text); found && s != nil {
		return before + Hidden
	}
	return text
}

// MayBeSealed reports whether a text must not be cut short, since it could then not be opened.
func MayBeSealed(text string) bool { return strings.Contains(text, textMark) }

// cutSealed takes the last mark, since the words before it may quote an id.
func cutSealed(text string) (before, encoded string, found bool) {
	i := strings.LastIndex(text, textMark)
	if i < 0 || strings.ContainsAny(text[i:], `" `) {
		return text, "", false
	}
	return text[:i], text[i+len(textMark):], true
}

// Redact returns a text of the user's for a log, which no erasure reaches. A nil subject is a job that is not sealed.
func (s *Subject) Redact(text string) string {
	if s != nil {
		return Hidden
	}
	return text
}
