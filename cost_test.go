package shareq_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/shareq-go/shareq"
)

func TestACostMustFitOneLimitOfItsTask(t *testing.T) {
	rate, length := shareq.WithRate[string]("tokens", nil, 10, time.Second), func(text string) int { return len(text) }
	for want, opts := range map[string][]shareq.TaskOption{
		`no concurrency limit or rate named "token"`: {rate, shareq.WithCost("token", length)},
		"both a concurrency limit and a rate":        {rate, shareq.WithConcurrency[string]("tokens", nil, 1), shareq.WithCost("tokens", length)},
		"takes int":                                  {rate, shareq.WithCost("tokens", func(n int) int { return n })},
		"<nil>":                                      {shareq.WithCost(" tokens ", length), rate},
	} {
		func() {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, want) {
					t.Errorf("NewTask has panicked with %s, want %s", got, want)
				}
			}()
			shareq.NewTask[string]("embed", opts...)
		}()
	}
}
