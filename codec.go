package shareq

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
)

// ErrUndecodable is the failure of a job whose value is not its task's arguments.
var ErrUndecodable = errors.New("shareq: cannot decode the job's arguments")

var errNoArguments = errors.New("the value is missing, empty or null")

// WithCodec replaces JSON with any pair of functions shaped like those of
// encoding/json. For protobuf:
//
//	shareq.NewTask[*pb.Order]("order", shareq.WithCodec(proto.Marshal, proto.Unmarshal))
//
// The functions are given the task's arguments if those are a pointer, and a
// pointer to them otherwise. Marshal may use its buffer again once the job is enqueued,
// and unmarshal may keep or change its input. An error of unmarshal makes the job a dead letter,
// unless it is a [RetryAfter] or a [Snooze], as for a schema registry that is down.
func WithCodec[M any](marshal func(M) ([]byte, error), unmarshal func([]byte, M) error) TaskOption {
	return func(o *taskOptions) {
		o.format = &format{
			takes:     reflect.TypeFor[M](),
			marshal:   func(v reflect.Value) ([]byte, error) { return marshal(v.Interface().(M)) },
			unmarshal: func(data []byte, v reflect.Value) error { return unmarshal(data, v.Interface().(M)) },
		}
	}
}

// format is a user's codec before it meets the type of its task.
type format struct {
	takes     reflect.Type
	marshal   func(reflect.Value) ([]byte, error)
	unmarshal func([]byte, reflect.Value) error
}

// codec shares no bytes between a job's value and its arguments, since either may change.
type codec[T any] struct {
	encode func(T) ([]byte, error)
	decode func([]byte) (T, error)
}

func newCodec[T any](custom *format) codec[T] {
	if custom != nil {
		return customCodec[T](custom)
	}
	clone := func(data []byte) ([]byte, error) { return bytes.Clone(data), nil }
	if raw, ok := any(codec[[]byte]{clone, clone}).(codec[T]); ok {
		return raw
	}
	return jsonCodec[T]()
}

// jsonCodec refuses a missing value, which encoding/json would turn into a job
// of zero values, unless T has no content or is nil when it is empty.
func jsonCodec[T any]() codec[T] {
	typ := reflect.TypeFor[T]()
	optional := typ.Size() == 0
	nullable := optional || typ.Kind() == reflect.Slice || typ.Kind() == reflect.Map
	isNull := func(data []byte) bool { return !nullable && string(data) == "null" }
	unwritable := onlyUnexported(typ)
	return codec[T]{
		encode: func(args T) ([]byte, error) {
			if unwritable && !isZero(reflect.ValueOf(&args)) {
				return nil, fmt.Errorf("%v has no exported field, so JSON would leave out all that it holds; begin the fields' names with a capital letter", typ)
			}
			data, err := json.Marshal(&args)
			if err == nil && isNull(data) {
				return nil, errNoArguments
			}
			return data, err
		},
		decode: func(data []byte) (args T, err error) {
			data = bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\ufeff")))
			switch {
			case len(data) == 0 && optional:
				return args, nil
			case len(data) == 0 || isNull(data):
				return args, errNoArguments
			}
			err = json.Unmarshal(data, &args)
			return args, err
		},
	}
}

func customCodec[T any](f *format) codec[T] {
	typ := reflect.TypeFor[T]()
	isPointer := typ.Kind() == reflect.Pointer
	pointerTo := func(args *T) reflect.Value {
		if isPointer {
			return reflect.ValueOf(*args)
		}
		return reflect.ValueOf(args)
	}
	if given := pointerTo(new(T)).Type(); !given.AssignableTo(f.takes) {
		panic(fmt.Sprintf("shareq: the codec takes a %v, but the task would give it a %v", f.takes, given))
	}
	return codec[T]{
		encode: func(args T) ([]byte, error) {
			v := pointerTo(&args)
			if v.IsNil() {
				return nil, errNoArguments
			}
			data, err := f.marshal(v)
			return append([]byte{}, data...), err // never nil: an empty message is no tombstone
		},
		decode: func(data []byte) (args T, err error) {
			if data == nil {
				return args, errNoArguments
			}
			if isPointer {
				reflect.ValueOf(&args).Elem().Set(reflect.New(typ.Elem()))
			}
			err = f.unmarshal(bytes.Clone(data), pointerTo(&args))
			return args, err
		},
	}
}

// decodeError does not repeat its cause's text, because decoders quote the
// payload and this text is logged.
type decodeError struct {
	cause error
	size  int
	into  reflect.Type
}

func (e *decodeError) Error() string {
	detail := fmt.Sprintf("its %d bytes are not a %v; the decoder returned a %T", e.size, e.into, e.cause)
	if errors.Is(e.cause, errNoArguments) {
		detail = errNoArguments.Error()
	} else if syntax, ok := errors.AsType[*json.SyntaxError](e.cause); ok {
		detail = fmt.Sprintf("invalid JSON at byte %d", syntax.Offset)
	} else if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](e.cause); ok {
		detail = fmt.Sprintf("the JSON at %q is not a %v", "."+mismatch.Field, mismatch.Type)
	}
	return ErrUndecodable.Error() + ": " + detail
}

func (e *decodeError) Unwrap() []error { return []error{ErrUndecodable, e.cause} }
