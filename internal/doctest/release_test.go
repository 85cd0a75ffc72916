package doctest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/shareq-go/shareq/internal/kafkatest"
)

// programBlock also finds the tutorial's test, which is marked as text since it does not compile alone.
var programBlock = regexp.MustCompile("(?ms)^```(?:go|text)\n(package main\n.*?)^```")

func TestTheProgramsOfThisManualAndTheLastReleasesRun(t *testing.T) {
	release := os.Getenv("SHAREQ_TEST_RELEASE")
	if release == "" {
		t.Skip("needs the release's source: SHAREQ_TEST_RELEASE=$(scripts/release)")
	}
	for name, tree := range map[string]string{"this": workingTree, "released": release} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			root, err := filepath.Abs(tree)
			kafkatest.Must(t, err)
			texts := pages(t, root)
			if tree == release { // other tests do these two for this manual
				compileBlocks(t, texts)
				runProgram(t, texts[filepath.Join(root, "README.md")], "sending to ada@example.com")
			}
			tutorial := texts[filepath.Join(root, "docs/tutorial.md")]
			runProgram(t, tutorial, "sent to bob@example.com")
			runTests(t, programBlock.FindAllStringSubmatch(tutorial, -1))
			runTests(t, goBlock.FindAllStringSubmatch(texts[filepath.Join(root, "docs/testing.md")], -1))
		})
	}
}

// runTests makes one package of some blocks.
func runTests(t *testing.T, blocks [][]string) {
	dir, args := t.TempDir(), []string{"test", "-count=1", "-v", "-ldflags=-s -w"}
	for i, block := range blocks {
		file := filepath.Join(dir, fmt.Sprint(i, "_test.go"))
		kafkatest.Must(t, os.WriteFile(file, []byte(program(block[1])), 0o600))
		args = append(args, file)
	}
	if out, err := exec.CommandContext(t.Context(), "go", args...).CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS") {
		t.Errorf("%v\n%s", err, out)
	}
}
