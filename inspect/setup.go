package inspect

import (
	"context"

	"github.com/shareq-go/shareq/inspect/internal/setup"
)

// SetupOptions steers [Inspector.Setup].
type SetupOptions struct {
	Partitions int  // of the queue's topic, if it is new; 8 by default
	DryRun     bool // return the steps, and take none

	// MaxJobBytes is the size of the largest job's key and value, before compression and with its steps, up to 16 MiB. New topics get
	// just the room for that. By default the queue's has the cluster's limit, and the others have room for any job.
	MaxJobBytes int
}

// SetupStep is what [Inspector.Setup] does about one topic or group.
type SetupStep struct {
	Resource   string // "topic" or "group"
	Name       string
	Changed    bool              // false if it was there already, and is left as it is
	Partitions int               // of a topic
	Settings   map[string]string // those that the step sets
	Warnings   []string
}

// Setup creates the topics that are missing, and gives the groups the settings
// that nobody has chosen yet. It changes nothing else, so it is safe to repeat;
// [Inspector.Diagnose] judges what was there. The steps taken are valid beside an error too.
func (in *Inspector) Setup(ctx context.Context, opts SetupOptions) ([]SetupStep, error) {
	steps, err := setup.Run(ctx, in.queue, setup.Options(opts))
	return convertAll(steps, func(step setup.Step) SetupStep { return SetupStep(step) }), err
}
