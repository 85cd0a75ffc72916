package shareq_test

import (
	"context"
	"encoding/json"
	"encoding/xml"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

type order struct {
	Number int64
	Note   string `json:",omitempty"`
}

var (
	shipOrder = shareq.NewTask[order]("order.ship")
	protobuf  = shareq.WithCodec(proto.Marshal, proto.Unmarshal)
)

// unconnectedQueue is for building records, which sends nothing.
func unconnectedQueue(t *testing.T) *shareq.Queue {
	client, err := kgo.NewClient()
	kafkatest.Must(t, err)
	t.Cleanup(client.Close)
	return queueOn(t, client, "orders")
}

func roundTrip[T any](t *testing.T, args T, wantValue string, opts ...shareq.TaskOption) T {
	t.Helper()
	task := shareq.NewTask[T]("k", opts...)
	record, _, err := task.Record(t.Context(), unconnectedQueue(t), args)
	kafkatest.Must(t, err)
	checkEqual(t, wantValue, string(record.Value))
	got, err := task.Decode(&shareq.Message{Value: record.Value})
	kafkatest.Must(t, err)
	return got
}

func TestCodecsRoundTrip(t *testing.T) {
	big := order{Number: 9007199254740993}
	const asJSON = `{"Number":9007199254740993}`
	checkEqual(t, big, roundTrip(t, big, asJSON))
	checkEqual(t, &big, roundTrip(t, &big, asJSON))
	checkEqual(t, json.RawMessage(asJSON), roundTrip(t, json.RawMessage(asJSON), asJSON))
	checkEqual(t, struct{}{}, roundTrip(t, struct{}{}, "{}"))
	checkEqual(t, nil, roundTrip[[]int](t, nil, "null"))
	checkEqual(t, []byte("\xff null "), roundTrip(t, []byte("\xff null "), "\xff null "))
	checkEqual(t, big, roundTrip(t, big, "<order><Number>9007199254740993</Number><Note></Note></order>", shareq.WithCodec(xml.Marshal, xml.Unmarshal)))
	checkEqual(t, "hi", roundTrip(t, wrapperspb.String("hi"), "\n\x02hi", protobuf).GetValue())
	if roundTrip(t, wrapperspb.String(""), "", protobuf) == nil {
		t.Error("an empty message came back as nil")
	}
}

func TestUntypedArgumentsKeepTheirDigitsInARawMessage(t *testing.T) {
	args := map[string]json.RawMessage{"n": json.RawMessage("9007199254740993")}
	checkEqual(t, args, roundTrip(t, args, `{"n":9007199254740993}`))
}

func TestJSONAsPeopleSaveIt(t *testing.T) {
	got, err := shipOrder.Decode(&shareq.Message{Value: []byte("\ufeff {\r\n\"number\": 7, \"Added\": true}\r\n")})
	kafkatest.Must(t, err)
	checkEqual(t, order{Number: 7}, got)
}

func checkNeverRuns[T any](t *testing.T, task shareq.Task[T], value []byte, want string) {
	t.Helper()
	mux := shareq.NewMux()
	task.Handle(mux, func(context.Context, shareq.Job[T]) error { return errors.New("the handler ran") })
	err := mux.Handle(t.Context(), &shareq.Message{Kind: task.Kind(), Value: value})
	checkError(t, err, want)
	if outcome, _ := shareq.OutcomeOf(err); outcome != shareq.Rejected || !errors.Is(err, shareq.ErrUndecodable) || strings.Contains(err.Error(), "secret") {
		t.Errorf("%q: %v with %v", value, outcome, err)
	}
}

func TestAMissingValueIsNoJobOfZeroValues(t *testing.T) {
	for _, value := range [][]byte{nil, {}, []byte(" \n"), []byte("null"), []byte(" null\n")} {
		checkNeverRuns(t, shipOrder, value, "missing, empty or null")
		checkNeverRuns(t, shareq.NewTask[*order]("k"), value, "missing, empty or null")
		checkNeverRuns(t, shareq.NewTask[int]("k"), value, "missing, empty or null")
		if _, err := shareq.NewTask[struct{}]("k").Decode(&shareq.Message{Value: value}); err != nil {
			t.Errorf("%q for a task with no arguments: %v", value, err)
		}
	}
	checkNeverRuns(t, shareq.NewTask[*wrapperspb.StringValue]("k", protobuf), nil, "missing")
}

func TestADecodeErrorSaysWhereAndNeverQuotesThePayload(t *testing.T) {
	checkNeverRuns(t, shipOrder, []byte(`{"Number":secret}`), "invalid JSON at byte 11")
	checkNeverRuns(t, shipOrder, []byte(`{"Number":1} secret`), "invalid JSON")
	checkNeverRuns(t, shipOrder, []byte(`{"Number":"secret"}`), `".Number" is not a int64`)
	checkNeverRuns(t, shareq.NewTask[map[string]order]("k"), []byte(`{"secret":{"Number":true}}`), "Number")
	checkNeverRuns(t, shareq.NewTask[time.Time]("k"), []byte(`"secret"`), "*time.ParseError")
	checkNeverRuns(t, shareq.NewTask[*wrapperspb.StringValue]("k", protobuf), []byte("\xffsecret"), "the decoder returned")
}

func TestArgumentsThatNoWorkerCouldDecodeAreRefused(t *testing.T) {
	queue := unconnectedQueue(t)
	_, _, err := shareq.NewTask[*order]("k").Record(t.Context(), queue, nil)
	checkError(t, err, "missing, empty or null")
	_, _, err = shareq.NewTask[*wrapperspb.StringValue]("k", protobuf).Record(t.Context(), queue, nil)
	checkError(t, err, "missing, empty or null")
	checkPanic(t, "the task would give it a *shareq_test.order", func() { shareq.NewTask[order]("k", protobuf) })
}

func TestDecodeRefusesAnotherKind(t *testing.T) {
	_, err := shareq.NewTask[struct{ To string }]("email").Decode(&shareq.Message{Kind: "receipt", Value: []byte("{}")})
	if err == nil || errors.Is(err, shareq.ErrUndecodable) {
		t.Errorf("Decode = %v, want an error about the kind", err)
	}
}
