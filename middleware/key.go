package middleware

import "github.com/shareq-go/shareq"

// A KeyFunc says which jobs share a limit. The empty key is a key like any other.
type KeyFunc func(*shareq.Message) string

// ArgsKey takes the key from a task's arguments, at the cost of decoding them
// once more. Jobs of other kinds, and those that do not decode, get the empty key.
func ArgsKey[T any](task shareq.Task[T], key func(T) string) KeyFunc {
	return func(msg *shareq.Message) string {
		if msg.Kind != task.Kind() {
			return ""
		}
		args, err := task.Decode(msg)
		if err != nil {
			return ""
		}
		return key(args)
	}
}

func oneKey(*shareq.Message) string { return "" }
