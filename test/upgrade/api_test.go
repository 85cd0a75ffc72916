package upgrade

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"github.com/shareq-go/shareq/internal/kafkatest"
)

const releasedAPI = `package shareq
type Mux struct{}
func (*Mux) Periodics() {}
type Periodic struct{}
type Job[T any] struct{ base }
func (*Job[T]) Save(T) {}
type base struct{}
func (base) Header() {}
type Message struct{ base }
`

const brokenAPI = `package shareq
type Mux struct{}
func (*Mux) Added() {}
type Job[T any] struct{ base }
func (*Job[T]) Save(T, int) {}
type base struct{}
func (base) Header() {}
type Message struct{}
`

// brokenModule returns a small module with the real scripts/check-api, and a last release that it breaks in several ways.
func brokenModule(t *testing.T, changelog string) (dir string) {
	script, err := os.ReadFile("../../scripts/check-api")
	kafkatest.Must(t, err)
	const goMod = "module example.com/shareq\ngo 1.26\n"
	files := fstest.MapFS{}
	for name, text := range map[string]string{
		"old/go.mod":                goMod,
		"old/api.go":                releasedAPI,
		"old/worker/api.go":         "package worker\ntype Config struct{ Hook, Queue string }\n",
		"old/tracing/api.go":        "package tracing\n",
		"old/internal/wire/wire.go": "package wire\n",
		"new/go.mod":                goMod,
		"new/api.go":                brokenAPI,
		"new/worker/api.go":         "package worker\ntype Config struct{ Queue string }\n",
		"new/CHANGELOG.md":          changelog,
		"new/scripts/check-api":     string(script),
		"new/scripts/release":       "#!/bin/sh\necho ../old\n",
	} {
		files[name] = &fstest.MapFile{Data: []byte(text), Mode: 0o700}
	}
	dir = t.TempDir()
	kafkatest.Must(t, os.CopyFS(dir, files))
	return filepath.Join(dir, "new")
}

func TestTheAPICheckPassesOnlyBreaksThatTheChangelogNames(t *testing.T) {
	skipOnRealKafka(t)
	needReleases(t)
	all := []string{
		"example.com/shareq/tracing", "shareq.Job.Save", "shareq.Message.Header",
		"shareq.Mux.Periodics", "shareq.Periodic", "worker.Config.Hook",
	}
	quoted := func(names ...string) string { return "`" + strings.Join(names, "`, `") + "`\n" }
	for name, c := range map[string]struct {
		changelog string
		unnamed   []string
	}{
		"all are named": {
			changelog: "## Unreleased\n### Breaking changes\n" + quoted(all...),
		},
		"they are named in other sections": {
			changelog: quoted(all...) + "## Unreleased\n## Second release\n" + quoted(all...),
			unnamed:   all,
		},
		"some are named inexactly": {
			changelog: "## Unreleased\n" + quoted(all[:3]...) + "shareq.Mux.Periodics, " + quoted("shareq.Periodics", "worker.Config"),
			unnamed:   all[3:],
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			out, err := exec.CommandContext(t.Context(), filepath.Join(brokenModule(t, c.changelog), "scripts/check-api")).CombinedOutput()
			var reported []string
			for _, match := range regexp.MustCompile("(?m)^  `(.*?)`: ").FindAllSubmatch(out, -1) {
				reported = append(reported, string(match[1]))
			}
			slices.Sort(reported)
			if diff := cmp.Diff(c.unnamed, reported); diff != "" {
				t.Errorf("the reported breaks (-want +got):\n%s", diff)
			}
			if passed := err == nil; passed != (len(c.unnamed) == 0) {
				t.Errorf("the check ended with %v:\n%s", err, out)
			}
		})
	}
}
