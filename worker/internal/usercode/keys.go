package usercode

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/sealing"
)

const (
	// Calls that find no goroutine free get another after helpAfter. Once there is one for each
	// slot they get another only if no call has returned for stuckAfter.
	helpAfter  = time.Millisecond
	stuckAfter = 100 * time.Millisecond
)

// Keys calls key and cost functions. Quick ones run on one goroutine, so that jobs come to their gates in the order of their fetching.
// It has no goroutine while there is no call, and is safe for concurrent use.
type Keys struct {
	Slots  int
	Opener *Opener

	mu         sync.Mutex
	waiting    []keyCall
	goroutines int
	help       *time.Timer // set while calls wait
	returned   int         // calls, since help was set
}

type keyCall struct {
	rule  *rule.Keyed
	value []byte
	seal  *sealing.Subject
	done  func(*rule.Keyed, rule.Use, error)
}

// Call is for claim.Config.CallKey.
func (k *Keys) Call(r *rule.Keyed, value []byte, seal *sealing.Subject, done func(r *rule.Keyed, use rule.Use, err error)) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.waiting = append(k.waiting, keyCall{rule: r, value: value, seal: seal, done: done})
	if k.goroutines == 0 {
		k.goroutines++
		go k.work()
	}
	k.planHelp()
}

// planHelp needs mu.
func (k *Keys) planHelp() {
	if k.help != nil || len(k.waiting) == 0 {
		return
	}
	pause, waiting := helpAfter, len(k.waiting)
	if k.goroutines >= k.Slots {
		pause = stuckAfter
	}
	k.returned = 0
	k.help = time.AfterFunc(pause, func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		isSlow := k.goroutines < k.Slots && k.returned < min(waiting, k.goroutines)
		if len(k.waiting) > 0 && (isSlow || k.returned == 0) {
			k.goroutines++
			go k.work()
		}
		k.help = nil
		k.planHelp()
	})
}

func (k *Keys) work() {
	for call, found := k.next(0); found; call, found = k.next(1) {
		k.run(call)
	}
}

// next takes how many calls its caller has just finished. It ends the caller's count if there is no other.
func (k *Keys) next(finished int) (call keyCall, found bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.returned += finished
	if len(k.waiting) == 0 {
		k.goroutines--
		return call, false
	}
	call, k.waiting[0] = k.waiting[0], call
	k.waiting = k.waiting[1:]
	return call, true
}

func (k *Keys) run(call keyCall) {
	var use rule.Use
	var err error
	var opened *sealing.Job // nil unless the functions have got sealed arguments
	returned := false
	defer func() {
		if panicked := recover(); panicked != nil {
			err = fmt.Errorf("the key or cost function of %v panicked: %v", call.rule.ID, panicked)
		} else if !returned {
			err = fmt.Errorf("the key or cost function of %v called runtime.Goexit", call.rule.ID)
			go k.work() // in place of this goroutine
		}
		if err != nil && opened != nil {
			err = WithText(err, opened.SealText(fmt.Sprint(err)))
		}
		call.done(call.rule, use, err)
	}()
	if call.seal != nil {
		opened, call.value, err = k.Opener.Open(context.Background(), call.seal, call.value)
		k.Opener.NoteWait(err)
	}
	if err == nil {
		use, err = call.rule.UseOf(call.value)
	}
	returned = true
}
