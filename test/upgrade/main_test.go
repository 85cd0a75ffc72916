package upgrade

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/shareq-go/shareq/internal/kafkatest"
)

// version is the programs that were built from one tree.
type version struct {
	source   string
	command  string
	service  string
	features string // the first release has none
}

// The first release, the last one, and the working tree.
var first, released, current version

func TestMain(m *testing.M) {
	kafkatest.TuneTests()
	if source := os.Getenv("SHAREQ_TEST_RELEASE"); source != "" {
		dir, err := os.MkdirTemp("", "shareq-upgrade-")
		if err == nil {
			defer os.RemoveAll(dir)
			err = buildAll(source, dir)
		}
		if err != nil {
			log.Panic(err)
		}
	}
	m.Run()
}

func buildAll(lastRelease, dir string) error {
	find := exec.Command("../../scripts/release", "1")
	find.Stderr = os.Stderr
	firstRelease, err := find.Output()
	if err != nil {
		return fmt.Errorf("scripts/release: %w", err)
	}
	testdata, err := filepath.Abs("testdata")
	if err != nil {
		return err
	}
	first.source, released.source, current.source = strings.TrimSpace(string(firstRelease)), lastRelease, "../.."

	var builds errgroup.Group
	for name, v := range map[string]*version{"first": &first, "released": &released, "current": &current} {
		v.command = filepath.Join(dir, name, "shareq")
		v.service = filepath.Join(dir, name, "service")
		programs := map[string]string{v.command: "./cmd/shareq", v.service: filepath.Join(testdata, "service/main.go")}
		if v != &first {
			v.features = filepath.Join(dir, name, "features")
			programs[v.features] = filepath.Join(testdata, "features/main.go")
		}
		builds.Go(func() error { return build(v.source, programs) })
	}
	return builds.Wait()
}

// build makes each binary from its package or file. Without symbols, linking takes about half the time.
func build(tree string, programs map[string]string) error {
	for binary, from := range programs {
		if out, err := exec.Command("go", "build", "-C", tree, "-ldflags=-s -w", "-o", binary, from).CombinedOutput(); err != nil {
			return fmt.Errorf("build %s in %s: %w\n%s", from, tree, err, out)
		}
	}
	return nil
}

// needReleases skips a test if the releases were not built, and otherwise runs it beside the others.
func needReleases(t *testing.T) {
	if released.source == "" {
		t.Skip("needs the release's source: SHAREQ_TEST_RELEASE=$(scripts/release)")
	}
	t.Parallel()
}

// skipOnRealKafka is for a test without a broker, which the run on the embedded one covers.
func skipOnRealKafka(t *testing.T) {
	if kafkatest.Real() {
		t.Skip("it needs no broker")
	}
}
