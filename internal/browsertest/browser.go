// Package browsertest drives headless Chromium for the tests of the web interface.
package browsertest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/shareq-go/shareq/internal/kafkatest"
)

const stepTimeout = time.Minute

// Browser is one tab. Its methods end the test if they fail.
type Browser struct {
	t   testing.TB
	ctx context.Context

	expectsRefusal atomic.Bool
}

// Start skips the test without Chromium, except in CI. An error in the browser's console fails the test.
func Start(t testing.TB) *Browser {
	t.Helper()
	program, err := exec.LookPath("chromium")
	if err != nil && os.Getenv("CI") == "" {
		t.Skip("chromium is not on the PATH")
	}
	kafkatest.Must(t, err)
	allocator, free := chromedp.NewExecAllocator(context.Background(), chromedp.ExecPath(program), chromedp.Headless, chromedp.DisableGPU, chromedp.NoFirstRun,
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Flag("disable-dev-shm-usage", true), chromedp.WindowSize(1280, 900),
		// These keep all traffic on loopback.
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-background-networking", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-sync", true), chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	ctx, cancel := chromedp.NewContext(allocator)
	var listening sync.WaitGroup
	t.Cleanup(func() {
		_ = chromedp.Cancel(ctx) // an orderly exit; free kills what is left
		cancel()
		free()
		listening.Wait()
	})
	kafkatest.Must(t, chromedp.Do(ctx))
	b := &Browser{t: t, ctx: ctx}
	console := chromedp.Console(ctx)
	listening.Go(func() {
		for message, err := range console {
			isExpected := b.expectsRefusal.Load() && strings.Contains(fmt.Sprint(message), "responded with a status of")
			if err == nil && !isExpected && (message.Type == chromedp.ConsoleError || message.Type == chromedp.ConsoleException) {
				t.Errorf("the browser's console has an error: %v", message)
			}
		}
	})
	return b
}

// ExpectRefusals lets the server answer with errors, each of which the browser notes in its console.
func (b *Browser) ExpectRefusals() { b.expectsRefusal.Store(true) }

func run[T any](b *Browser, what string, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, stepTimeout)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	if err != nil {
		b.t.Fatalf("%s: %v", what, err)
	}
	return result
}

// Evaluate returns the value of a JavaScript expression.
func Evaluate[T any](b *Browser, expression string) T {
	b.t.Helper()
	return run(b, expression, chromedp.Evaluate[T](expression))
}

// Open loads a page.
func (b *Browser) Open(url string) {
	b.t.Helper()
	run(b, "open "+url, chromedp.Navigate(url))
}

// Press presses keys.
func (b *Browser) Press(keys string) {
	b.t.Helper()
	run(b, "press "+keys, chromedp.KeyEvent(keys))
}

// Type types into a field.
func (b *Browser) Type(selector, text string) {
	b.t.Helper()
	run(b, "type into "+selector, chromedp.SendKeys(selector, text))
}

// Follow uses a link or a button by the keyboard, and waits for the next page. Unlike
// a click, that cannot miss an element which a live page has just replaced or moved.
func (b *Browser) Follow(selector string) {
	b.t.Helper()
	b.await(selector+" has the focus", fmt.Sprintf("(e => { e?.focus(); return window.left = e === document.activeElement })(document.querySelector(%q))", selector))
	b.Press("\r")
	b.await("the page after "+selector+" is there", `!window.left && document.readyState === "complete"`)
}

// SubmitTwice sends a button's form twice at once, as a double click can, and waits for the page after the second.
func (b *Browser) SubmitTwice(selector string) {
	b.t.Helper()
	b.await(selector+" is pressed", fmt.Sprintf(`(button => {
		if (!button) return false;
		fetch(button.form.action, {method: "POST", body: new URLSearchParams(new FormData(button.form)), keepalive: true}).catch(() => {});
		button.click();
		return window.left = true;
	})(document.querySelector(%q))`, selector))
	b.await("the page after "+selector+" is there", `!window.left && document.readyState === "complete"`)
}

// Back goes to the page before.
func (b *Browser) Back() {
	b.t.Helper()
	Evaluate[bool](b, `(window.left = location.href, setTimeout(() => history.back()), true)`)
	b.await("the page before is there", `window.left !== location.href && document.readyState === "complete"`)
	Evaluate[bool](b, `window.left = false`)
}

// Text returns what the elements of a selector show now.
func (b *Browser) Text(selector string) string {
	b.t.Helper()
	return Evaluate[string](b, fmt.Sprintf(`[...document.querySelectorAll(%q)].map(e => e.innerText).join("\n")`, selector))
}

// AwaitText waits until an element shows a text.
func (b *Browser) AwaitText(selector, text string) {
	b.t.Helper()
	b.await(fmt.Sprintf("%s shows %q", selector, text), fmt.Sprintf("[...document.querySelectorAll(%q)].some(e => e.innerText.includes(%q))", selector, text))
}

// ReloadUntil loads the page again until an element shows a text. It is for what a page leaves out when Kafka is slow.
func (b *Browser) ReloadUntil(selector, text string) {
	b.t.Helper()
	b.eventually(fmt.Sprintf("%s shows %q", selector, text), func() bool {
		if strings.Contains(b.Text(selector), text) {
			return true
		}
		b.Open(Evaluate[string](b, "location.href"))
		return false
	})
}

// await takes an error for a no, since a page may be on its way.
func (b *Browser) await(what, condition string) {
	b.t.Helper()
	b.eventually(what, func() bool {
		ctx, cancel := context.WithTimeout(b.ctx, stepTimeout)
		defer cancel()
		holds, err := chromedp.Run(ctx, chromedp.Evaluate[bool](condition))
		return err == nil && holds
	})
}

// eventually logs the page if the wait is in vain.
func (b *Browser) eventually(what string, holds func() bool) {
	b.t.Helper()
	failed := true
	defer func() {
		if failed {
			b.t.Logf("the page shows:\n%s", strings.TrimSpace(Evaluate[string](b, "document.body.innerText")))
		}
	}()
	kafkatest.Eventually(b.t, what, holds)
	failed = false
}

// Emulate sets the window's size, and "light" or "dark".
func (b *Browser) Emulate(width, height int64, scheme string) {
	b.t.Helper()
	run(b, "resize", chromedp.EmulateViewport(width, height))
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}})
	kafkatest.Must(b.t, err)
}

// Screenshot returns what the window shows, as a PNG.
func (b *Browser) Screenshot() []byte {
	b.t.Helper()
	return run(b, "take a screenshot", chromedp.CaptureScreenshot())
}
