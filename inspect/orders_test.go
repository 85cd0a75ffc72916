package inspect

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/control"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/wire"
)

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error with %q", err, text)
	}
}

func TestADoubtfulMatchChangesNothing(t *testing.T) {
	r := readyRig(t)
	for want, match := range map[string]Match{
		"is empty":     {Header: map[string]string{}},
		"blank":        {ID: " ", Kind: "mail"},
		"choose one":   {ID: "a", All: true},
		"UTF-8":        {Header: map[string]string{"tenant": "\xff"}},
		"over the lim": {ID: strings.Repeat("x", 3000)},
	} {
		wantError(t, r.Cancel(t.Context(), match), want)
		wantError(t, r.Pause(t.Context(), match), want)
		wantError(t, r.Resume(t.Context(), match), want)
	}
	if written := r.kafka.Records(r.queue.Names.Control); len(written) > 0 {
		t.Errorf("%q was written", written[0].Key)
	}
}

func TestAPauseEndsOnlyByItsOwnMatch(t *testing.T) {
	r := readyRig(t)
	match := Match{Kind: "mail", Header: map[string]string{"a": "1", "b": "2"}}
	must(t, r.Pause(t.Context(), match))
	first, err := r.Pauses(t.Context())
	must(t, errors.Join(err, r.Pause(t.Context(), match)))
	for _, other := range []Match{{All: true}, {Kind: "mail"}, {Kind: "mail", Header: map[string]string{"a": "1"}}} {
		if err := r.Resume(t.Context(), other); !errors.Is(err, ErrNotPaused) {
			t.Errorf("resume %v: %v", other, err)
		}
	}
	again, err := r.Pauses(t.Context())
	if diff := cmp.Diff([]Pause{{match, first[0].Since}}, again); diff != "" || err != nil {
		t.Errorf("%v; -want +got:\n%s", err, diff)
	}
	match.Kind = " mail\n"
	must(t, r.Resume(t.Context(), match))
	if stats := r.stats(); stats.Pauses != 0 {
		t.Errorf("the stats are %+v", stats)
	}
}

func TestOrdersPastALimitAreRefused(t *testing.T) {
	r := readyRig(t)
	var orders []*kgo.Record
	for n := range control.MaxMarks {
		orders = append(orders, control.Cancel(control.Match{ID: jobID(n)}, nil, "", time.Now()))
	}
	for n := range control.MaxPauses {
		orders = append(orders, control.Pause(control.Match{Header: map[string]string{fmt.Sprint(n % (control.MaxShapes - 1)): jobID(n)}}, time.Now()))
	}
	for _, order := range orders {
		order.Topic = r.queue.Names.Control
	}
	must(t, r.kafka.NewClient(kgo.RecordPartitioner(kgo.ManualPartitioner())).ProduceSync(t.Context(), orders...).FirstErr())
	wantError(t, r.Cancel(t.Context(), Match{ID: "one more"}), "100000 cancellations")
	wantError(t, r.Pause(t.Context(), Match{ID: "one more"}), "1000 pauses")
	wantError(t, r.Pause(t.Context(), Match{Kind: "mail"}), "32 different sets")
	must(t, r.Cancel(t.Context(), Match{ID: jobID(0)}))
	must(t, r.Cancel(t.Context(), Match{All: true}))
	must(t, r.Pause(t.Context(), Match{All: true}))
}

func TestOrdersNeedTheirTopic(t *testing.T) {
	t.Parallel()
	r := newRig(t, kafkatest.Start(t), Config{})
	if err := r.Cancel(t.Context(), Match{All: true}); !errors.Is(err, shareq.ErrMissingTopic) {
		t.Errorf("got %v", err)
	}
	wantError(t, newRig(t, r.kafka, Config{DisableTimers: true}).Pause(t.Context(), Match{All: true}), "without timers")
}

func TestAnInspectorWritesToTopicsThatWereRecreated(t *testing.T) {
	r := readyRig(t)
	for _, life := range []string{"first", "second"} {
		must(t, r.Pause(t.Context(), Match{Kind: life}))
		if pauses, err := r.Pauses(t.Context()); err != nil || len(pauses) != 1 || pauses[0].Match.Kind != life {
			t.Fatalf("in the %s topic, the pauses are %v; %v", life, pauses, err)
		}
		must(t, r.queue.Requeue(t.Context(), wire.Copy{Job: r.letter(0, life).Job}))
		r.kafka.DeleteTopic(r.queue.Names.Control)
		r.kafka.DeleteTopic(r.queue.Names.Retry)
		r.setUp(0)
	}
}
