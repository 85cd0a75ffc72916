package letters

import (
	"cmp"
	"context"

	"github.com/shareq-go/shareq/internal/jobview"
)

// family is a child in one call. Its letter and its parent's can both lead to it, and only one may start it, or its steps would run twice.
type family struct {
	parent, child string
	call          int64 // as in a wire.Parent
}

func familyOf(l *Letter) (_ family, isChild bool) {
	if l.Parent == nil {
		return family{}, false
	}
	return family{parent: l.Parent.ID, child: cmp.Or(l.ChainID, l.ID), call: l.Parent.Call}, true
}

// caller is how the letter of a parent stands, whose replay starts a child again.
type caller uint8

const (
	noCaller       caller = iota
	pendingCaller         // this replay has not selected it
	replayedCaller        // by this replay or an earlier one
)

func (r *Replay) noteCaller(l *Letter, state caller, startsOver bool) {
	steps, err := l.resumed(false)
	if err != nil && !startsOver {
		return
	}
	for call, child := range steps.FailedChildren(startsOver) {
		if r.callers == nil {
			r.callers = map[family]caller{}
		}
		f := family{parent: l.ID, child: child, call: call.UnixMilli()}
		r.callers[f] = max(r.callers[f], state)
	}
}

func (r *Replay) callerOf(l *Letter) caller {
	if f, isChild := familyOf(l); isChild {
		return r.callers[f]
	}
	return noCaller
}

// findCallers reads the letters of the selected children's parents. Children that start over have new keys, and need none.
func (v *Snapshot) findCallers(ctx context.Context, r *Replay) error {
	if len(r.parents) == 0 || r.StartOver {
		return nil
	}
	for _, box := range v.boxes {
		whole := &mailbox{topic: box.topic, spans: box.spans, ledger: box.ledger}
		err := v.each(ctx, whole, &jobview.Filter{IDs: r.parents, States: anyState}, func(l *Letter) error {
			state := pendingCaller
			if l.Replayed {
				state = replayedCaller
			}
			r.noteCaller(l, state, false)
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
