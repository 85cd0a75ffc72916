package worker

import (
	"fmt"
	"os"
	"reflect"
	"regexp"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/settings"
)

func TestTheConfigurationPageMatchesTheCode(t *testing.T) {
	page, err := os.ReadFile("../docs/configuration.md")
	kafkatest.Must(t, err)

	inCode := []string{settings.Prefix + "SEAL_DIR"}
	for _, parsed := range []reflect.Type{reflect.TypeFor[variables](), reflect.TypeFor[settings.Connection]()} {
		for field := range parsed.Fields() {
			inCode = append(inCode, settings.Prefix+field.Tag.Get("env"))
		}
	}
	onPage := regexp.MustCompile(`SHAREQ_[A-Z_]+`).FindAllString(string(page), -1)
	slices.Sort(inCode)
	slices.Sort(onPage)
	if diff := cmp.Diff(inCode, slices.Compact(onPage)); diff != "" {
		t.Errorf("variables (-code +page):\n%s", diff)
	}

	for field, value := range reflect.ValueOf(Config{}.withDefaults()).Fields() {
		row := regexp.MustCompile("(?m)^\\| `" + field.Name + "` \\|[^|]*\\| ([^|]*) \\|").FindSubmatch(page)
		if row == nil {
			t.Errorf("%s has no row", field.Name)
		} else if want := fmt.Sprintf("`%v`", value); (value.Kind() == reflect.Bool || value.CanInt() && !value.IsZero()) && string(row[1]) != want {
			t.Errorf("the default of %s is %s, not %s", field.Name, want, row[1])
		}
	}
}
