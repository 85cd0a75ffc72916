package share

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/shareq-go/shareq/internal/admin"
)

// passingTrouble is how long an error may last and still be a leader election.
const passingTrouble = 3 * time.Second

// trouble is the last error of a loop that has not succeeded since.
type trouble struct {
	mu    sync.Mutex
	err   error
	since time.Time
}

func (t *trouble) set(err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.err == nil && err != nil {
		t.since = time.Now()
	}
	t.err = err
}

func (t *trouble) lasting() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Since(t.since) < passingTrouble {
		return nil
	}
	return t.err
}

// explain adds the remedy to an error from the broker.
func (c *Consumer) explain(err error) error {
	var remedy string
	switch {
	case err == nil:
		return nil
	case errors.Is(err, kerr.GroupAuthorizationFailed):
		remedy = fmt.Sprintf("grant Read on group %q", c.cfg.Group)
	case errors.Is(err, kerr.TopicAuthorizationFailed):
		remedy = fmt.Sprintf("grant Read on topic %q", c.cfg.Topic)
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		remedy = "create the topic, for example with `shareq setup`"
	case errors.Is(err, kerr.GroupIDNotFound):
		remedy = "the id is taken by a consumer group, so choose another Group"
	case errors.Is(err, kerr.UnsupportedVersion):
		remedy = "turn share groups on with: kafka-features.sh upgrade --feature share.version=1"
	case errors.Is(err, kerr.GroupMaxSizeReached):
		remedy = "run fewer workers with more slots, or raise group.share.max.size"
	case errors.Is(err, kerr.ShareSessionLimitReached):
		remedy = "raise group.share.max.share.sessions"
	}
	err = fmt.Errorf("group %q on topic %q: %w", c.cfg.Group, c.cfg.Topic, err)
	if remedy == "" {
		return err
	}
	return admin.Remedy(err, err.Error(), remedy)
}
