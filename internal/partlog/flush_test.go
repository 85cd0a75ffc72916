package partlog

import "testing"

func TestRecordsGatherWhileAFlushAwaitsItsAnswers(t *testing.T) {
	var f flushes
	wantFlush := func(when string, want bool) {
		t.Helper()
		if got := f.begin(); got != want {
			t.Fatalf("%s: begin is %v", when, got)
		}
	}
	wantFlush("with no record", false)
	first, second := f.add(), f.add()
	wantFlush("with none before them", true)
	f.add()
	overtaking := f.add()
	f.remove(first)
	f.remove(overtaking)
	wantFlush("while one of those is unanswered", false)
	f.remove(second)
	wantFlush("once both are answered", true)
	if f.awaited != 1 || f.lingering != 0 {
		t.Errorf("the state is %+v", f)
	}
}
