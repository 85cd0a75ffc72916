package control

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"

	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

func endsAt(offsets ...int64) []kafkalog.Ends {
	return []kafkalog.Ends{{Topic: "mail", TopicID: "first", Offsets: offsets}}
}

func jobAt(partition int32, offset int64) *wire.Copy {
	return &wire.Copy{Job: wire.Job{ID: "a", Kind: "k"}, Birth: wire.Birth{Position: wire.Position{Topic: "mail", Partition: partition, Offset: offset}, TopicID: "first"}}
}

func (v *View) cancels(job *wire.Copy) bool {
	cancelled, _ := v.Check(job)
	return cancelled
}

// The values are such that joining them without their lengths would confuse two matches.
func TestAViewAgreesWithItsOrdersTriedOneByOne(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	text := func() string { return []string{"", "", "a", "ab", "b", "bb"}[random.IntN(6)] }
	type order struct {
		Match
		ends []int64 // nil for a pause
	}
	for range 300 {
		var view View
		var orders []order
		for range random.IntN(8) {
			o := order{Match: Match{ID: text(), Kind: text(), Header: map[string]string{}}}
			for _, name := range []string{"x", "y"}[:random.IntN(3)] {
				o.Header[name] = text()
			}
			switch random.IntN(4) {
			case 0:
				view.Apply(Pause(o.Match, noon))
			case 1:
				view.Apply(Pause(o.Match, noon))
				view.Apply(Resume(o.Match))
				orders = slices.DeleteFunc(orders, func(old order) bool { return old.ends == nil && old.String() == o.String() })
				continue
			default:
				o.ends = []int64{random.Int64N(4), random.Int64N(4)}[:1+random.IntN(2)]
				view.Apply(Cancel(o.Match, endsAt(o.ends...), "", noon))
			}
			orders = append(orders, o)
		}
		for range 300 {
			job, headers := jobAt(random.Int32N(3), random.Int64N(4)), map[string]string{}
			job.ID, job.Kind = text(), text()
			for range random.IntN(4) {
				name, value := []string{"x", "y"}[random.IntN(2)], text()
				job.Headers, headers[name] = append(job.Headers, kgo.RecordHeader{Key: name, Value: []byte(value)}), value
			}
			var wantCancelled, wantPaused, wantMentioned bool
			for _, o := range orders {
				matches := (o.ID == "" || o.ID == job.ID) && (o.Kind == "" || o.Kind == job.Kind)
				for name, want := range o.Header {
					value, has := headers[name]
					matches = matches && has && value == want
				}
				wantMentioned = wantMentioned || matches
				wantPaused = wantPaused || (matches && o.ends == nil && !o.All())
				wantCancelled = wantCancelled || (matches && int(job.Birth.Partition) < len(o.ends) && job.Birth.Offset < o.ends[job.Birth.Partition])
			}
			if view.Mentions(&job.Job) != wantMentioned {
				t.Fatalf("Mentions is not %t for %+v under %v", wantMentioned, job, orders)
			}
			if cancelled, paused := view.Check(job); cancelled != wantCancelled || paused != wantPaused {
				t.Fatalf("cancelled %t and paused %t is wrong for %+v under %v", cancelled, paused, job, orders)
			}
		}
	}
}

func TestEachOrderChangesTheVersion(t *testing.T) {
	var view View
	for _, order := range []*kgo.Record{Pause(Match{Kind: "k"}, noon), Cancel(Match{ID: "a"}, endsAt(1), "", noon)} {
		before := view.Version()
		if view.Apply(order); view.Version() == before {
			t.Errorf("after %s, a job that has started would still be taken for plain", order.Key)
		}
	}
}

func TestTheTombstoneOfAnOldMarkLeavesANewOne(t *testing.T) {
	var view View
	marks := []*kgo.Record{Cancel(Match{ID: "a"}, endsAt(1), "", noon), Cancel(Match{ID: "a"}, endsAt(9), "", noon)}
	view.Apply(marks[0])
	view.Apply(marks[1])
	for i, mark := range marks {
		if view.Apply(&kgo.Record{Key: mark.Key}); view.cancels(jobAt(0, 5)) != (i == 0) {
			t.Errorf("wrong after tombstone %d", i)
		}
	}
	if counts := view.Counts(); counts != (Counts{}) {
		t.Errorf("%+v are left", counts)
	}
}

func TestAJobOfAnotherTopicOfThatNameGoesByTheClock(t *testing.T) {
	var view View
	view.Apply(Cancel(Match{}, endsAt(5), "", noon))
	older, newer, released := jobAt(0, 9), jobAt(0, 1), &wire.Copy{Job: wire.Job{Source: wire.Position{Topic: "mail", Offset: 4}, EnqueuedAt: noon.Add(time.Hour)}}
	older.Birth.TopicID, older.Birth.Millis = "before", noon.UnixMilli()-1
	newer.Birth.TopicID, newer.Birth.Millis = "after", noon.UnixMilli()+1
	if !view.cancels(older) || view.cancels(newer) || !view.cancels(released) {
		t.Error(view.cancels(older), view.cancels(newer), view.cancels(released))
	}
}

func TestAnOrderThatCannotBeReadSelectsNothing(t *testing.T) {
	value := Cancel(Match{}, endsAt(5), "", noon).Value
	var view View
	for _, match := range []string{`{"colour":"b"}`, `null`, ``, `{`, `[]`} {
		view.Apply(&kgo.Record{Key: []byte("cancel/x/" + match), Value: value})
		view.Apply(&kgo.Record{Key: []byte("pause/" + match), Value: value})
	}
	view.Apply(&kgo.Record{Key: []byte("pause/{}"), Value: []byte("junk")})
	if counts := view.Counts(); counts != (Counts{}) || view.QueuePaused() {
		t.Errorf("the view has %+v", counts)
	}
}

// Orders stay in their topic across releases, so these samples must always be read.
func TestFormat(t *testing.T) {
	match := Match{Kind: "k", Header: map[string]string{"tenant": "acme"}}
	mark, pause := Cancel(match, endsAt(3, 7), "", noon), Pause(Match{}, noon)
	got := fmt.Sprintf("%s…%s %s\n%s %s", mark.Key[:7], mark.Key[23:], mark.Value, pause.Key, pause.Value)
	const want = `cancel/…/{"kind":"k","header":{"tenant":"acme"}} {"at":"2030-01-01T12:00:00Z","ends":[{"topic":"mail","topic_id":"first","offsets":[3,7]}]}
pause/{} {"at":"2030-01-01T12:00:00Z"}`
	if got != want {
		t.Errorf("got:\n%s", got)
	}
}

func TestAMarkOutlastsTheExpiryOfManyOthers(t *testing.T) {
	var view View
	view.Apply(Cancel(Match{ID: "a"}, endsAt(9), "", noon))
	for n := range staleBits + 1 {
		mark := Cancel(Match{ID: fmt.Sprint(n)}, endsAt(9), "", noon)
		view.Apply(mark)
		view.Apply(&kgo.Record{Key: mark.Key})
	}
	if !view.cancels(jobAt(0, 0)) {
		t.Error("the mark is lost")
	}
}
