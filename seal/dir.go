package seal

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Dir is a folder with a file of keys for each tenant, such as a mounted secret. It is read at each call, so a change
// needs no restart. `shareq keys` does what its other methods do.
//
// A file that is missing is an error, and never taken for an erasure.
type Dir string

// Key implements [Keys].
func (d Dir) Key(_ context.Context, tenant, id string) (Key, error) {
	keys, err := d.read(tenant)
	switch i := slices.IndexFunc(keys, func(k Key) bool { return k.ID == id }); {
	case err != nil:
		return Key{}, err
	case id == "":
		return keys[len(keys)-1], nil
	case i >= 0:
		return keys[i], nil
	}
	return Key{}, fmt.Errorf("seal: %s has no key %.80q; copy the newest version of that file here", d.path(tenant), id)
}

// Create makes a tenant's first key, and the folder if need be. If the tenant has a file, the error matches [fs.ErrExist].
//
// Do this in one place, and copy the file to the others: two files that were made apart cannot read each other's jobs.
func (d Dir) Create(tenant string) (id string, err error) {
	tenant, key := strings.TrimSpace(tenant), newKey() // as shareq.Tenant has it
	// A link fails if the name is taken, and no reader sees the file half written.
	if err := d.write(d.path(tenant), formatKey(key, time.Now()), 0o600, os.Link); err != nil {
		return "", fmt.Errorf("seal: create the key of %s: %w", describe(tenant), err)
	}
	return key.ID, nil
}

// Rotate adds a key, with which the tenant's new jobs are sealed. The earlier ones stay, since jobs keep theirs for life.
func (d Dir) Rotate(tenant string) (id string, err error) {
	tenant = strings.TrimSpace(tenant)
	if _, err := d.read(tenant); err != nil {
		return "", err
	}
	// Appending loses no key if two rotate at once. The line end is for a file that was saved without its last.
	file, err := os.OpenFile(d.path(tenant), os.O_WRONLY|os.O_APPEND, 0)
	key := newKey()
	if err == nil {
		err = writeAndClose(file, "\n"+formatKey(key, time.Now()))
	}
	if err != nil {
		return "", fmt.Errorf("seal: rotate the key of %s: %w", describe(tenant), err)
	}
	return key.ID, nil
}

// Erase replaces a tenant's keys with a marker, for good. Its data cannot be read once every copy of the file is
// replaced too. It refuses the tenant "", and one that has no file, since either is most likely a mistake.
func (d Dir) Erase(tenant string) error {
	if tenant = strings.TrimSpace(tenant); tenant == "" {
		return errors.New("seal: no tenant is named, and the key of the jobs without one is not erased")
	}
	if d.folder() == "" {
		return errNoFolder
	}
	path, err := filepath.EvalSymlinks(d.path(tenant)) // or only a link would go, and the keys stay
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("seal: %s has no keys to erase; check its spelling: %w", describe(tenant), fs.ErrNotExist)
	}
	if err == nil { // the marker is no secret, and workers may run as another user
		err = d.write(path, formatMarker(time.Now()), 0o644, os.Rename)
	}
	if err != nil {
		return fmt.Errorf("seal: erase the keys of %s: %w", describe(tenant), err)
	}
	return nil
}

var errNoFolder = errors.New("seal: the name of the keys' folder is empty")

// read returns at least one key.
func (d Dir) read(tenant string) ([]Key, error) {
	if d.folder() == "" {
		return nil, errNoFolder
	}
	text, err := os.ReadFile(d.path(tenant))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("seal: %s has no key: %w; copy its file here or, if it never had one, run `shareq keys create`", describe(tenant), err)
	}
	if err != nil {
		return nil, fmt.Errorf("seal: %w", err)
	}
	keys, err := parseKeys(string(text))
	if err != nil && !errors.Is(err, ErrErased) {
		return nil, fmt.Errorf("seal: %s: %w", d.path(tenant), err)
	}
	return keys, err
}

// write stores a text under a temporary name, and has publish give it its own.
func (d Dir) write(path, text string, mode fs.FileMode, publish func(from, to string) error) error {
	if d.folder() == "" {
		return errNoFolder
	}
	if err := os.MkdirAll(d.folder(), 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".new-*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if err := errors.Join(file.Chmod(mode), writeAndClose(file, text)); err != nil {
		return err
	}
	if err := publish(file.Name(), path); err != nil {
		return err
	}
	// A key must not be lost in a power cut after jobs were sealed with it. Some systems cannot sync a folder.
	if folder, err := os.Open(filepath.Dir(path)); err == nil {
		_ = errors.Join(folder.Sync(), folder.Close())
	}
	return nil
}

func writeAndClose(file *os.File, text string) error {
	_, err := file.WriteString(text)
	return errors.Join(err, file.Sync(), file.Close())
}

func (d Dir) folder() string { return strings.TrimSpace(string(d)) }

// maxSpelledOut keeps a file's name within what file systems and Kubernetes allow.
const maxSpelledOut = 200

// path escapes all but small letters, digits and dashes, so that no tenant can name another's file, even where case does not count.
func (d Dir) path(tenant string) string {
	if tenant == "" {
		return filepath.Join(d.folder(), "default.keys")
	}
	var name []byte
	for _, b := range []byte(tenant) {
		if ('a' <= b && b <= 'z') || ('0' <= b && b <= '9') || b == '-' {
			name = append(name, b)
		} else {
			name = fmt.Appendf(name, "_%02x", b)
		}
	}
	if len(name) > maxSpelledOut {
		sum := sha256.Sum256([]byte(tenant))
		name = hex.AppendEncode([]byte("__"), sum[:])
	}
	return filepath.Join(d.folder(), "tenant-"+string(name)+".keys")
}

func describe(tenant string) string {
	if tenant == "" {
		return "the default tenant"
	}
	return fmt.Sprintf("tenant %.80q", tenant)
}

func newKey() Key {
	const idLength = 8
	key := Key{ID: strings.ToLower(rand.Text()[:idLength]), Secret: make([]byte, secretBytes)}
	_, _ = rand.Read(key.Secret) // never fails
	return key
}
