package wait

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"

	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/plan"
	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/wire"
)

func TestMain(m *testing.M) {
	kafkatest.TuneTests()
	goleak.VerifyTestMain(m)
}

var (
	noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

	twoAtOnce = rule.Rule{ID: rule.ID{Type: rule.Concurrency, Name: "a"}, Limit: 2}
	twoAWhile = rule.Rule{ID: rule.ID{Type: rule.Rate, Name: "c"}, Limit: 2, Period: 20 * time.Second}
	unique    = rule.Rule{ID: rule.ID{Type: rule.Unique}, Limit: 1, Period: time.Hour}
	debounce  = rule.Rule{ID: rule.ID{Type: rule.Debounce}, Limit: 1, Period: time.Second, Most: 5 * time.Second}
)

func numberedJob(number int64) *wire.Copy {
	id, source := strconv.FormatInt(number, 10), wire.Position{Topic: "mail", Offset: number}
	headers := []kgo.RecordHeader{{Key: wire.HeaderKind, Value: []byte("kind")}, {Key: wire.HeaderID, Value: []byte(id)}}
	return &wire.Copy{
		Job:   wire.Job{ID: id, Kind: "kind", Headers: headers, Source: source},
		Birth: wire.Birth{Position: source, Millis: noon.UnixMilli()},
	}
}

// story is a machine, its log, its orders and a clock.
type story struct {
	*Machine
	t    *testing.T
	log  []*kgo.Record
	now  time.Time
	room int

	cancelled, paused map[string]bool
	sent              map[string]wire.Copy // by id
}

func newStory(t *testing.T, topic Topic) *story {
	s := &story{t: t, now: noon, room: math.MaxInt, cancelled: map[string]bool{}, paused: map[string]bool{}, sent: map[string]wire.Copy{}}
	s.Machine = New(Config{Topic: topic, Orders: s})
	return s
}

func (s *story) Cancels() bool { return len(s.cancelled) > 0 }
func (s *story) Check(job *wire.Copy) (cancelled, paused bool) {
	return s.cancelled[job.ID], s.paused[job.ID]
}

func (s *story) Take() bool {
	s.room--
	return s.room >= 0
}

func (s *story) pass(d time.Duration) { s.now = s.now.Add(d) }

func (s *story) feed(raw *kgo.Record) {
	raw.Offset, raw.Timestamp = int64(len(s.log)), s.now
	s.log = append(s.log, raw)
	s.Apply(raw)
}

func (s *story) write(record plan.Record) {
	write, _ := record.Encode(1)
	raw := &kgo.Record{Key: write.Key}
	if write.Body != nil {
		raw.Value, raw.Headers = write.Body()
	}
	s.feed(raw)
}

func (s *story) enter(r rule.Rule, key string, number int64) {
	s.write(Entry{Rule: r, Key: key, Job: numberedJob(number), At: s.now})
}

func (s *story) set(number int64, due time.Time, lease bool) {
	s.write(Timer{Key: strconv.FormatInt(number, 10), Due: due, Lease: lease, Record: numberedJob(number).Record("")})
}

// succeed gives back the permit with which a job was sent.
func (s *story) succeed(id string) {
	job := s.sent[id]
	s.write(Return{Permit: job.Permits[0], Job: &job, UsedAt: s.now})
}

// carryOut makes a step's writes, and returns the job that it has sent and its verdict, or "".
func (s *story) carryOut(step *Step) (sent string) {
	var raw *kgo.Record
	if step.NeedsRecord() {
		raw = s.log[step.Ref.Offset()]
	}
	if step.IsCheck() {
		s.Checked(step, raw)
		return ""
	}
	stands := s.Stands(step)
	for _, stage := range step.Plan(raw).Stages {
		switch record := stage[0].Record.(plan.Raw).Record; {
		case !stands:
		case stage[0].Target == plan.Retry:
			job, _ := wire.ParseCopy(record)
			s.sent[job.ID], sent = job, strings.TrimSpace(job.ID+" "+job.Verdict)
		default:
			s.feed(record)
		}
	}
	s.Done(step, stands, s.now)
	return sent
}

// settle does all that the machine has to do now, and returns the jobs that it has sent.
func (s *story) settle() (sent []string) {
	for s.Next(s.room > 0) <= s.now.UnixMicro() {
		for _, step := range s.Decide(s.now, s) {
			if job := s.carryOut(&step); job != "" {
				sent = append(sent, job)
			}
		}
		s.room = max(s.room, 0)
	}
	for _, step := range s.Marks(s.now) {
		s.carryOut(&step)
	}
	return sent
}

func (s *story) want(sent ...string) {
	s.t.Helper()
	if got := s.settle(); !slices.Equal(got, sent) {
		s.t.Errorf("sent %q, want %q", got, sent)
	}
}

func (s *story) wantCounts(want Counts) {
	s.t.Helper()
	if got := s.Counts(s.now); got != want {
		s.t.Errorf("counted %+v, want %+v", got, want)
	}
}

func (s *story) review(changes Changes) (read int) {
	offsets := s.Affected(changes)
	for _, offset := range offsets {
		s.Reconsider(s.log[offset])
	}
	return len(offsets)
}

// takeOver replaces the machine with one that reads the last record of each key.
func (s *story) takeOver() {
	last := map[string]*kgo.Record{}
	for _, raw := range s.log {
		last[string(raw.Key)] = raw
	}
	s.Machine = New(s.cfg)
	for _, raw := range s.log {
		if last[string(raw.Key)] == raw {
			s.Apply(raw)
		}
	}
}

// restore replaces the machine with one that is restored from its snapshot, and returns how many records that has read.
func (s *story) restore() (read int) {
	s.t.Helper()
	stored := s.Snapshot(s.now).Record()
	s.feed(stored)
	snapshot, err := ParseSnapshot(stored)
	if err != nil {
		s.t.Fatal(err)
	}
	s.Machine = New(s.cfg)
	for _, offset := range snapshot.Offsets {
		s.Apply(s.log[offset])
	}
	if err := s.Restore(snapshot); err != nil {
		s.t.Fatal(err)
	}
	return len(snapshot.Offsets)
}
