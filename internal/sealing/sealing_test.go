package sealing

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/shareq-go/shareq/internal/bubble"
	"github.com/shareq-go/shareq/seal"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type keysFunc func(ctx context.Context, tenant, id string) (seal.Key, error)

func (f keysFunc) Key(ctx context.Context, tenant, id string) (seal.Key, error) {
	return f(ctx, tenant, id)
}

var (
	theKey = seal.Key{ID: "k", Secret: bytes.Repeat([]byte{7}, secretBytes)}
	acme   = Subject{Kind: "mail", Tenant: "acme"}
)

// oneKey is the same for every tenant, so that only the binding tells them apart.
func oneKey() *Keyring {
	return NewKeyring(keysFunc(func(context.Context, string, string) (seal.Key, error) { return theKey, nil }))
}

// withChecksum is what someone can do who means to change a value.
func withChecksum(s Subject, purpose Purpose, sealed []byte) []byte {
	body := bytes.Clone(sealed[:len(sealed)-checksumLen])
	return binary.BigEndian.AppendUint32(body, checksum(s.appendBinding(nil, purpose), body))
}

func TestAValueOpensOnlyAsItWasSealed(t *testing.T) {
	sealed := acme.seal(newTenantKey(theKey), Value, []byte("hello"))
	open := func(s Subject, purpose Purpose, data []byte) error {
		_, _, err := (&Job{Keys: oneKey(), Seal: &s}).open(t.Context(), purpose, data)
		return err
	}
	if err := open(acme, Value, withChecksum(acme, Value, sealed)); err != nil || bytes.Equal(sealed, acme.seal(newTenantKey(theKey), Value, []byte("hello"))) {
		t.Fatalf("it does not open, or is the same twice: %v", err)
	}
	for i := range sealed {
		changed := bytes.Clone(sealed)
		changed[i] ^= 1
		if !errors.Is(acme.Check(Value, changed), ErrDamaged) || !errors.Is(acme.Check(Value, sealed[:i]), ErrDamaged) {
			t.Errorf("a change or a cut at byte %d needs a key to be seen", i)
		}
		if i < len(sealed)-checksumLen && open(acme, Value, withChecksum(acme, Value, changed)) == nil {
			t.Errorf("it opens with byte %d changed", i)
		}
	}
	for other, purpose := range map[Subject]Purpose{acme: Result, {Kind: "mail"}: Value, {Kind: "sms", Tenant: "acme"}: Value, {Kind: "maila", Tenant: "cme"}: Value} {
		if !errors.Is(other.Check(purpose, sealed), ErrDamaged) || !errors.Is(open(other, purpose, withChecksum(other, purpose, sealed)), ErrDamaged) {
			t.Errorf("it passes for the %s of %+v", purpose, other)
		}
	}
	sealed[0]++
	if _, waits := errors.AsType[*UnavailableError](open(acme, Value, withChecksum(acme, Value, sealed))); !waits {
		t.Error("a later version does not wait for a later release")
	}
}

func FuzzOpen(f *testing.F) {
	f.Add([]byte("hello"))
	f.Add([]byte{})
	// This has the right form. Under the right secret, the fuzzer would only have to cut its checksum off.
	f.Add(acme.seal(newTenantKey(seal.Key{ID: theKey.ID, Secret: make([]byte, secretBytes)}), Value, nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		e, err := acme.parse(Value, acme.seal(newTenantKey(theKey), Value, data))
		if plain, openErr := e.open(newTenantKey(theKey)); err != nil || openErr != nil || plain == nil || !bytes.Equal(plain, data) {
			t.Fatalf("got %q, %v, %v", plain, err, openErr)
		}
		if e, err := acme.parse(Value, withChecksum(acme, Value, slices.Concat(data, make([]byte, checksumLen)))); err == nil {
			if _, err := e.open(newTenantKey(theKey)); err == nil {
				t.Fatal("bytes that nobody has sealed open")
			}
		}
	})
}

func TestASealedTextFitsARecordWithTheWordsBeforeIt(t *testing.T) {
	job := &Job{Seal: &acme, key: newTenantKey(seal.Key{ID: strings.Repeat("k", maxIDBytes), Secret: theKey.Secret})}
	const before = `expired: the deadline passed at 2030-01-02T15:04:05.123456789Z; the last error was: `
	text := before + job.SealText(strings.Repeat("ü", 5000))
	opened, err := job.OpenText(t.Context(), text)
	if err != nil || len(text) > 2<<10 || !strings.HasPrefix(opened, before+"üü") || !strings.HasSuffix(opened, "ü…") || job.Seal.HideText(text) != before+Hidden {
		t.Errorf("%d bytes open as %q, %v", len(text), opened, err)
	}
	if plain, _ := new(Job).OpenText(t.Context(), text); plain != text || new(Job).Seal.HideText(text) != text {
		t.Error("the text of a job that is not sealed was taken for sealed")
	}
	if own := `"` + textMark + `1" is dead`; job.Seal.HideText(own) != own {
		t.Error("an id was taken for a sealed text")
	}
}

func TestAKeyIsAskedForOnceAMinute(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		var calls atomic.Int32
		k := NewKeyring(keysFunc(func(context.Context, string, string) (seal.Key, error) {
			time.Sleep(time.Second)
			if calls.Add(1) > 1 {
				return seal.Key{}, seal.ErrErased
			}
			return theKey, nil
		}))
		for second := range 2 * int(KeyLife/time.Second) {
			var callers sync.WaitGroup
			for range 10 {
				callers.Go(func() {
					if _, err := k.key(t.Context(), "acme", nil); (err != nil) != (second >= int(KeyLife/time.Second)) {
						t.Errorf("after %d s: %v", second, err)
					}
				})
			}
			time.Sleep(time.Second)
			callers.Wait()
		}
		if calls.Load() != 2 {
			t.Errorf("%d calls", calls.Load())
		}
	})
}

func TestABadSourceOnlyMakesJobsWait(t *testing.T) {
	for problem, source := range map[string]func() (seal.Key, error){
		"down":        func() (seal.Key, error) { return seal.Key{}, errors.New("down") },
		"panicked":    func() (seal.Key, error) { panic("secret") },
		"goroutine":   func() (seal.Key, error) { runtime.Goexit(); return theKey, nil },
		"16 bytes":    func() (seal.Key, error) { return seal.Key{ID: "k", Secret: make([]byte, 16)}, nil },
		"id of 0":     func() (seal.Key, error) { return seal.Key{Secret: theKey.Secret}, nil },
		"in place of": func() (seal.Key, error) { return seal.Key{ID: "current", Secret: theKey.Secret}, nil },
	} {
		k := NewKeyring(keysFunc(func(context.Context, string, string) (seal.Key, error) { return source() }))
		_, err := k.key(t.Context(), "acme", []byte("k"))
		if _, waits := errors.AsType[*UnavailableError](err); !waits || !strings.Contains(err.Error(), problem) {
			t.Errorf("%s: got %v", problem, err)
		}
	}
}

func TestASourceThatHangsHoldsCallersUpOnlyOnce(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		isBack := make(chan struct{})
		k := NewKeyring(keysFunc(func(context.Context, string, string) (seal.Key, error) {
			<-isBack
			return theKey, nil
		}))
		var waited, lastWait time.Duration
		for range 100 {
			began := time.Now()
			_, err := k.key(t.Context(), "acme", nil)
			unavailable, _ := errors.AsType[*UnavailableError](err)
			waited, lastWait = waited+time.Since(began), unavailable.Wait()
			time.Sleep(3 * time.Second)
		}
		if waited > callTimeout+100*briefPatience || lastWait < mostWait/2 {
			t.Errorf("callers waited %v, and the last job is to wait %v", waited, lastWait)
		}
		close(isBack)
		time.Sleep(callTimeout + failureLife)
		if _, err := k.key(t.Context(), "acme", nil); err != nil {
			t.Error(err)
		}
	})
}

func BenchmarkOpen(b *testing.B) {
	keys, sealed := oneKey(), acme.seal(newTenantKey(theKey), Value, make([]byte, 100))
	b.ReportAllocs()
	for b.Loop() {
		if _, err := (&Job{Keys: keys, Seal: &acme}).OpenValue(b.Context(), sealed); err != nil {
			b.Fatal(err)
		}
	}
}

func TestASourceThatFailsSlowlyHoldsCallersUpOnlyOnce(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		const failsAfter = 3 * time.Second
		k := NewKeyring(keysFunc(func(context.Context, string, string) (seal.Key, error) {
			time.Sleep(failsAfter)
			return seal.Key{}, errors.New("no connection")
		}))
		began := time.Now()
		for range 10 {
			_, _ = k.key(t.Context(), "acme", nil)
			time.Sleep(time.Minute)
		}
		if waited := time.Since(began) - 10*time.Minute; waited > failsAfter+10*briefPatience {
			t.Errorf("callers waited %v", waited)
		}
	})
}
