package kafkaopts

import "github.com/twmb/franz-go/pkg/kgo"

// quietFlushes is the user's logger, without the line that kgo gives it at the level Info for
// each flush. A busy worker flushes hundreds of times a second.
type quietFlushes struct{ kgo.Logger }

func (l quietFlushes) Log(level kgo.LogLevel, message string, keysAndValues ...any) {
	if message != "flushing" {
		l.Logger.Log(level, message, keysAndValues...)
	}
}

func logger(given *kgo.Client) []kgo.Opt {
	if own := value[kgo.Logger](given, "WithLogger"); own != nil {
		return []kgo.Opt{kgo.WithLogger(quietFlushes{own})}
	}
	return nil
}
