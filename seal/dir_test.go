package seal_test

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/shareq-go/shareq/seal"
)

func TestRotationKeepsEveryKey(t *testing.T) {
	dir := seal.Dir(filepath.Join(t.TempDir(), "new"))
	first, err := dir.Create(" acme ")
	must(t, err)
	if _, err := dir.Create("acme"); !errors.Is(err, fs.ErrExist) {
		t.Fatalf("a second Create returned %v", err)
	}
	ids := make([]string, 20)
	var rotations sync.WaitGroup
	for i := range ids {
		rotations.Go(func() { ids[i], _ = dir.Rotate("acme") })
	}
	rotations.Wait()
	last, err := dir.Rotate("acme")
	must(t, err)
	secrets := map[string]bool{}
	for _, id := range append(ids, first, last) {
		key, err := dir.Key(t.Context(), "acme", id)
		must(t, err)
		secrets[string(key.Secret)] = true
	}
	if current, err := dir.Key(t.Context(), "acme", ""); err != nil || current.ID != last || len(secrets) != len(ids)+2 {
		t.Errorf("the current key is %v, want %s, among %d: %v", current, last, len(secrets), err)
	}
	files, err := os.ReadDir(string(dir))
	must(t, err)
	if info, _ := files[0].Info(); len(files) != 1 || info.Mode().Perm()&0o077 != 0 {
		t.Errorf("the folder has %v, the first with the mode %v", files, info.Mode())
	}
}

func TestOnlyTheMarkerIsAnErasure(t *testing.T) {
	dir := seal.Dir(t.TempDir())
	id, err := dir.Create("acme")
	must(t, err)
	key, err := dir.Key(t.Context(), "acme", id)
	must(t, err)
	must(t, os.WriteFile(filepath.Join(string(dir), "tenant-empty.keys"), nil, 0o600))
	must(t, os.WriteFile(filepath.Join(string(dir), "tenant-comment.keys"), []byte("# erased\n"), 0o600))
	for _, asked := range []struct {
		dir        seal.Dir
		tenant, id string
	}{{dir, "acme", "other"}, {dir, "nobody", id}, {dir, "empty", id}, {dir, "comment", id}, {dir + "-unmounted", "acme", id}, {"", "acme", id}} {
		if _, err := asked.dir.Key(t.Context(), asked.tenant, asked.id); err == nil || errors.Is(err, seal.ErrErased) {
			t.Errorf("%+v: got %v", asked, err)
		}
	}
	if dir.Erase(" ") == nil || !errors.Is(dir.Erase("Acme"), fs.ErrNotExist) {
		t.Error("a blank or mistyped tenant was erased")
	}
	must(t, errors.Join(dir.Erase("acme"), dir.Erase("acme")))
	_, byID := dir.Key(t.Context(), "acme", id)
	_, rotation := dir.Rotate("acme")
	if _, creation := dir.Create("acme"); !errors.Is(byID, seal.ErrErased) || !errors.Is(rotation, seal.ErrErased) || creation == nil {
		t.Errorf("after the erasure: %v, %v, %v", byID, rotation, creation)
	}
	if left, _ := os.ReadFile(filepath.Join(string(dir), "tenant-acme.keys")); strings.Contains(string(left), base64.StdEncoding.EncodeToString(key.Secret)) {
		t.Error("the secret is still there")
	}
}

func TestEachTenantHasAFileOfItsOwnInTheFolder(t *testing.T) {
	dir, long := seal.Dir(t.TempDir()), strings.Repeat("ü", 126)
	tenants := []string{"", "default", "acme", "Acme", "_41cme", "../acme", "a/b", "a\x00", long + "a", long + "b"}
	for _, tenant := range tenants {
		_, err := dir.Create(tenant)
		must(t, err)
	}
	files, err := os.ReadDir(string(dir))
	must(t, err)
	names := map[string]bool{}
	for _, file := range files {
		names[strings.ToLower(file.Name())] = true
	}
	if len(names) != len(tenants) {
		t.Errorf("the files are %v", files)
	}
}

func TestAFileAsPeopleSaveIt(t *testing.T) {
	secret := bytes.Repeat([]byte{0xfb, 0xff}, 16)
	std, old := base64.StdEncoding.EncodeToString(secret), "old "+hex.EncodeToString(make([]byte, 32))
	for text, problem := range map[string]string{
		"k " + std: "",
		"\ufeff" + old + "\r\n\r\n  k\t" + std + "  # new\r\n":      "",
		old + "\rk " + base64.RawURLEncoding.EncodeToString(secret): "",
		"k " + strings.ToUpper(hex.EncodeToString(secret)):          "",
		"k " + std + "\nk " + std:                                   "",
		std:                                                         "line 1",
		old + "\n\nk " + std[:20]:                                   "line 3",
		"k " + hex.EncodeToString(secret[:24]):                      "line 1",
		"k " + std + "\nk" + old[3:]:                                "line 2 has the id of another",
		"\xff\xfek\x00 \x00":                                        "UTF-8",
		"broken\n Erased \r\n":                                      "erased",
	} {
		dir := seal.Dir(t.TempDir())
		must(t, os.WriteFile(filepath.Join(string(dir), "default.keys"), []byte(text), 0o600))
		key, err := dir.Key(t.Context(), "", "")
		switch {
		case problem != "" && (err == nil || !strings.Contains(err.Error(), problem) || strings.Contains(err.Error(), std[:20])):
			t.Errorf("%q: got %v, want %q", text, err, problem)
		case problem == "" && (err != nil || key.ID != "k" || !bytes.Equal(key.Secret, secret)):
			t.Errorf("%q: got %v, %v", text, key, err)
		case problem == "":
			_, err := dir.Rotate("")
			if _, keyErr := dir.Key(t.Context(), "", "k"); err != nil || keyErr != nil {
				t.Errorf("%q: after a rotation: %v, %v", text, err, keyErr)
			}
		}
	}
}

func TestAKeyIsPrintedWithoutItsSecret(t *testing.T) {
	key := seal.Key{ID: "k1", Secret: []byte("top")}
	var text bytes.Buffer
	slog.New(slog.NewJSONHandler(&text, nil)).Info("", "key", key)
	if got := fmt.Sprintf("%v %+v", key, &key); got != "k1 k1" || !strings.Contains(text.String(), `"key":"k1"`) {
		t.Errorf("got %s and %s", got, &text)
	}
}

func TestAnErasureFollowsALinkAndAnyoneCanReadIt(t *testing.T) {
	stored, linked := seal.Dir(t.TempDir()), seal.Dir(t.TempDir())
	_, err := stored.Create("acme")
	file := filepath.Join(string(stored), "tenant-acme.keys")
	must(t, errors.Join(err, os.Symlink(file, filepath.Join(string(linked), "tenant-acme.keys")), linked.Erase("acme")))
	if _, err := stored.Key(t.Context(), "acme", ""); !errors.Is(err, seal.ErrErased) {
		t.Errorf("behind the link, the key gives %v", err)
	}
	if info, err := os.Stat(file); err != nil || info.Mode().Perm()&0o004 == 0 {
		t.Errorf("a worker of another user cannot read the marker: %v", err)
	}
}
