package web

import (
	"strings"
	"testing"
	"time"

	"github.com/shareq-go/shareq/inspect"
)

func TestChartsScaleToTheirPeakAndPassOverWhatIsUnknown(t *testing.T) {
	var state queueState
	for i, s := range [][2]int64{{0, 0}, {40, 100}, {-1, 0}, {20, 400}, {10, 900}} {
		state.samples = append(state.samples, sample{Health: inspect.Health{Stats: inspect.Stats{Backlog: s[0]}}, settled: s[1], at: time.Unix(int64(10*i), 0)})
	}
	charts := state.Charts()
	if c := charts[0]; c.Now != "50" || c.Line != "0.0,48.2 300.0,5.0 " {
		t.Errorf("the throughput is %+v", c)
	}
	if c := charts[1]; c.Peak != "40" || c.Line != "0.0,59.0 75.0,5.0 225.0,32.0 300.0,45.5 " {
		t.Errorf("the backlog is %+v", c)
	}
}

func TestDeepJSONIsNotBlownUp(t *testing.T) {
	deep := strings.Repeat("[", 9000) + strings.Repeat("]", 9000)
	if got := pretty([]byte(deep)); got != deep {
		t.Errorf("%d bytes became %d", len(deep), len(got))
	}
}
