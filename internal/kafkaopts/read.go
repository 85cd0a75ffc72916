package kafkaopts

import (
	"github.com/twmb/franz-go/pkg/kgo"
)

// read returns a client that is good only for its OptValue, which is the one way to
// look into an option. A whole client would call the user's hooks and join their
// group, so its making is broken off by the first hook, before kgo starts anything.
func read(opts ...kgo.Opt) (client *kgo.Client, err error) {
	defer func() {
		switch caught := recover().(type) {
		case nil:
		case *kgo.Client:
			client = caught
		default:
			panic(caught)
		}
	}()
	return kgo.NewClient(append([]kgo.Opt{kgo.WithHooks(breakOff{})}, opts...)...)
}

type breakOff struct{}

func (breakOff) OnNewClient(client *kgo.Client) { panic(client) }

// hooksOf returns the hooks of a client that came from read, less its own.
func hooksOf(client *kgo.Client) []kgo.Hook { return value[[]kgo.Hook](client, "WithHooks")[1:] }

// value returns what an option is set to, or zero for a nil interface.
func value[T any](client *kgo.Client, option string) T {
	var set T
	if v := client.OptValue(option); v != nil {
		set = v.(T)
	}
	return set
}
