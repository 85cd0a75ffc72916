package backlog

import (
	"testing"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/kafkalog"
)

func TestWhatAPartitionsProgressShows(t *testing.T) {
	for name, tc := range map[string]struct{ start, end, unsettled, lag, delivered, window, deleted int64 }{
		"a new group on a trimmed topic":      {500, 900, -1, -1, 0, 0, 0},
		"held before any acknowledgement":     {0, 900, 0, -1, 100, 100, 0},
		"finished jobs behind a slow one":     {0, 900, 100, 500, 0, 300, 0},
		"all done, the start not yet written": {0, 900, 100, 0, 900, 0, 0},
		"all done and deleted":                {900, 900, 100, 0, 900, 0, 0},
		"deleted before any acknowledgement":  {500, 900, 0, -1, 0, 0, 500},
		"deleted, some of them finished":      {500, 900, 100, 700, 0, 0, 300},
		"a lag newer than the log's end":      {0, 900, 800, 150, 950, 100, 0},
	} {
		p := admin.Progress{Span: kafkalog.Span{Start: tc.start, End: tc.end}, Unsettled: tc.unsettled, Lag: tc.lag}
		if window, deleted := windowUsed(p, tc.delivered), p.Deleted(); window != tc.window || deleted != tc.deleted {
			t.Errorf("%s: a window of %d and %d deleted, want %d and %d", name, window, deleted, tc.window, tc.deleted)
		}
	}
}
