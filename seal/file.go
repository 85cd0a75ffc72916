package seal

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// A tenant's file has a line for each key, the current one last: the id, a space, and the secret in base64 or
// hexadecimal. Or else it has a line with only erasedMarker. A comment begins with "#".
const erasedMarker = "erased"

func formatKey(key Key, now time.Time) string {
	return fmt.Sprintf("%s %s # made on %s\n", key.ID, base64.StdEncoding.EncodeToString(key.Secret), now.UTC().Format(time.DateOnly))
}

func formatMarker(now time.Time) string {
	return fmt.Sprintf("%s # on %s\n", erasedMarker, now.UTC().Format(time.DateOnly))
}

// parseKeys returns at least one key. Its errors quote nothing, since any word may be a secret.
func parseKeys(text string) (keys []Key, problem error) {
	text = strings.NewReplacer("\ufeff", "", "\r\n", "\n", "\r", "\n").Replace(text)
	for index, line := range strings.Split(text, "\n") {
		line, _, _ = strings.Cut(line, "#")
		fields := strings.Fields(line)
		if len(fields) == 1 && strings.EqualFold(fields[0], erasedMarker) {
			return nil, ErrErased
		}
		if len(fields) == 0 || problem != nil {
			continue
		}
		key, isKey := parseKey(fields)
		hasItsID := func(other Key) bool { return other.ID == key.ID && !bytes.Equal(other.Secret, key.Secret) }
		switch {
		case !isKey:
			problem = fmt.Errorf("line %d is not an id, a space, and %d bytes in base64 or hexadecimal, as UTF-8 text", index+1, secretBytes)
		case slices.ContainsFunc(keys, hasItsID):
			problem = fmt.Errorf("line %d has the id of another key", index+1)
		}
		keys = append(keys, key)
	}
	switch {
	case problem != nil:
		return nil, problem
	case len(keys) == 0:
		return nil, errors.New("the file has no key")
	}
	return keys, nil
}

func parseKey(fields []string) (_ Key, ok bool) {
	if len(fields) != 2 {
		return Key{}, false
	}
	secret, err := hex.DecodeString(fields[1])
	if err != nil {
		secret, err = base64.RawStdEncoding.DecodeString(strings.NewReplacer("-", "+", "_", "/", "=", "").Replace(fields[1]))
	}
	return Key{ID: fields[0], Secret: secret}, err == nil && len(secret) == secretBytes
}
