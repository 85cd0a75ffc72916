// Package doctest checks that the code and the links in the manual work.
package doctest

import (
	"encoding/json"
	"fmt"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/shareq-go/shareq/internal/kafkatest"
)

// importable is what a block may use without saying so.
var importable = strings.Fields(`context database/sql errors fmt log log/slog net/http net/url os regexp strings testing testing/synctest time
	github.com/prometheus/client_golang/prometheus github.com/prometheus/client_golang/prometheus/promhttp github.com/twmb/franz-go/pkg/kgo
	go.opentelemetry.io/otel go.opentelemetry.io/otel/trace google.golang.org/protobuf/proto google.golang.org/protobuf/types/known/structpb
	github.com/shareq-go/shareq github.com/shareq-go/shareq/inspect github.com/shareq-go/shareq/middleware
	github.com/shareq-go/shareq/middleware/tracing github.com/shareq-go/shareq/outbox github.com/shareq-go/shareq/seal github.com/shareq-go/shareq/shareqtest
	github.com/shareq-go/shareq/step github.com/shareq-go/shareq/web github.com/shareq-go/shareq/worker`)

var (
	goBlock      = regexp.MustCompile("(?ms)^```go\n(.*?)^```")
	localLink    = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	heading      = regexp.MustCompile(`(?m)^#+ (.*)`)
	notInAnchors = regexp.MustCompile(`[^a-z0-9 _-]`)
)

const workingTree = "../.."

// pages returns the text of each Markdown file of a tree by its absolute path.
func pages(t *testing.T, tree string) map[string]string {
	root, err := filepath.Abs(tree)
	kafkatest.Must(t, err)
	texts := map[string]string{}
	for _, pattern := range []string{"*.md", "*/*.md", "*/*/*.md"} {
		names, err := filepath.Glob(filepath.Join(root, pattern))
		kafkatest.Must(t, err)
		for _, name := range names {
			text, err := os.ReadFile(name)
			kafkatest.Must(t, err)
			texts[name] = string(text)
		}
	}
	return texts
}

// program makes a file of a whole program, of declarations, or of a function's body.
func program(block string) string {
	if strings.HasPrefix(block, "package ") {
		return block
	}
	if _, err := parser.ParseFile(token.NewFileSet(), "", "package p\n"+block, 0); err != nil {
		block = "func _() {\n" + block + "}\n"
	}
	head := "package p;"
	for _, name := range importable {
		if regexp.MustCompile(`(^|[^\w."/])` + path.Base(name) + `\.[A-Z]`).MatchString(block) {
			head += fmt.Sprintf("import %q;", name)
		}
	}
	return head + "\n" + block
}

func TestGoBlocksCompile(t *testing.T) {
	if kafkatest.Real() {
		t.Skip("it needs no broker, and linking would starve the tests that do")
	}
	compileBlocks(t, pages(t, workingTree))
}

func compileBlocks(t *testing.T, pages map[string]string) {
	work := t.TempDir()
	overlay := map[string]string{}
	args := []string{"build", "-overlay", filepath.Join(work, "overlay.json"), "-ldflags=-s -w"}
	for page, text := range pages {
		for i, match := range goBlock.FindAllStringSubmatch(text, -1) {
			name := fmt.Sprintf("%s-%s-%d", filepath.Base(filepath.Dir(page)), filepath.Base(page), i+1)
			file := filepath.Join(work, name+".go")
			kafkatest.Must(t, os.WriteFile(file, []byte(program(match[1])), 0o600))
			overlay[filepath.Join(name, "block.go")], args = file, append(args, "./"+name)
		}
	}
	if len(overlay) < 2 {
		t.Fatal("found no Go blocks")
	}
	description, err := json.Marshal(map[string]map[string]string{"Replace": overlay})
	kafkatest.Must(t, err)
	kafkatest.Must(t, os.WriteFile(args[2], description, 0o600))
	if out, err := exec.CommandContext(t.Context(), "go", args...).CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	texts := pages(t, workingTree)
	for page, text := range texts {
		for _, link := range localLink.FindAllStringSubmatch(goBlock.ReplaceAllString(text, ""), -1) {
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			_, err := os.Stat(target)
			found := err == nil && link[2] == ""
			for _, title := range heading.FindAllStringSubmatch(texts[target], -1) {
				found = found || strings.ReplaceAll(notInAnchors.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-") == link[2]
			}
			if !found {
				t.Errorf("%s: %s leads nowhere", page, link[0])
			}
		}
	}
}
