// Package defect breaks the product on purpose, to show that a check can fail. It changes no file of the repository.
package defect

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Defect is a statement put at the top of a function.
type Defect struct {
	File      string // from the repository's root
	Function  string // the start of its declaration
	Statement string
}

// Apply returns the broken source.
func (d Defect) Apply(root string) (string, error) {
	source, err := os.ReadFile(filepath.Join(root, d.File))
	if err != nil {
		return "", err
	}
	before, function, found := strings.Cut(string(source), d.Function)
	if !found {
		return "", fmt.Errorf("%s no longer has %q", d.File, d.Function)
	}
	signature, body, _ := strings.Cut(function, "\n")
	return before + d.Function + signature + "\n" + d.Statement + "\n" + body, nil
}

// Overlay writes to dir what the go command needs to build with the defect, and returns its flag for that.
// That command must run in the repository's root, as the caller must.
func (d Defect) Overlay(dir string) (flag string, err error) {
	broken, err := d.Apply(".")
	if err != nil {
		return "", err
	}
	file, overlay := filepath.Join(dir, "broken.go"), filepath.Join(dir, "overlay.json")
	replacements, err := json.Marshal(map[string]map[string]string{"Replace": {d.File: file}})
	return "-overlay=" + overlay, errors.Join(err, os.WriteFile(file, []byte(broken), 0o600), os.WriteFile(overlay, replacements, 0o600))
}
