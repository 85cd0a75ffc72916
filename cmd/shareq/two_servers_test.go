package main

import (
	"strings"
	"sync"

	"html"
	"net/http"
	"regexp"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/kafkatest"
)

var (
	confirmAction = regexp.MustCompile(`action="\./(confirm[^"]*)"`)
	doneHeading   = regexp.MustCompile(`<h2>Done: ([\d,]+) jobs? `)
)

func TestTwoWebServersTakeNoJobTwice(t *testing.T) {
	kafkatest.Heavy(t)
	const letters = 9000
	s := newSite(t)
	var servers []string
	for range 2 {
		servers = append(servers, s.start("web", "--listen", "127.0.0.1:0").await("Serving "))
	}
	// together has each server count the dead jobs for an action, confirms both at once, and returns what they report.
	together := func(actions ...string) (done [2]int) {
		var records []*kgo.Record
		for n := range letters {
			records = append(records, s.letterRecord(n, "mail", "no luck", []byte("{}")))
		}
		s.kafka.Produce(records...)
		var confirms [2]string
		for i, server := range servers {
			resp, err := http.PostForm(server+"prepare?state=dead&all=jobs&queue="+s.queue+"&action="+actions[i], nil)
			must(t, err)
			resp.Body.Close()
			kafkatest.Eventually(t, "the server asks", func() bool {
				_, page := visit(t, http.MethodGet, resp.Request.URL.String())
				if found := confirmAction.FindStringSubmatch(page); found != nil && strings.Contains(page, "9,000 jobs?") {
					confirms[i] = server + html.UnescapeString(found[1])
				}
				return confirms[i] != ""
			})
		}
		var confirming sync.WaitGroup
		for _, confirm := range confirms {
			confirming.Go(func() { visit(t, http.MethodPost, confirm) })
		}
		confirming.Wait()
		for i, confirm := range confirms {
			kafkatest.Eventually(t, "the action is done", func() bool {
				_, page := visit(t, http.MethodGet, strings.Replace(confirm, "/confirm", "/operation", 1))
				found := doneHeading.FindStringSubmatch(page)
				if found != nil {
					done[i], _ = strconv.Atoi(strings.ReplaceAll(found[1], ",", ""))
				}
				return found != nil
			})
		}
		if t.Log(actions, done); done[0]+done[1] != letters {
			t.Errorf("%v report %v of %d jobs", actions, done, letters)
		}
		return done
	}
	together("purge", "purge")
	replayed := together("replay", "purge")[0] + letters
	together("replay", "replay")
	if copies := len(s.kafka.Records(s.queue + ".retry")); copies != replayed {
		t.Errorf("%d jobs are reported as replayed, and %d were", replayed, copies)
	}
}
