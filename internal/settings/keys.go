package settings

import (
	"fmt"
	"os"

	"github.com/shareq-go/shareq/seal"
)

// Keys returns those in a folder, or nil for "". It refuses a folder that is not there, calling the setting by its label.
func Keys(folder, label string) (seal.Keys, error) {
	if folder == "" {
		return nil, nil
	}
	if info, err := os.Stat(folder); err != nil || !info.IsDir() {
		return nil, fmt.Errorf("%s: is not a folder that can be read; mount the keys there, or make the first with `shareq keys create`", label)
	}
	return seal.Dir(folder), nil
}
