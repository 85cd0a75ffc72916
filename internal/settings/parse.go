// Package settings reads the SHAREQ_ variables that workers and the command share.
package settings

import (
	"errors"
	"fmt"
	"math"
	"os"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/caarlos0/env/v11"
)

// Prefix begins every variable.
const Prefix = "SHAREQ_"

// Source is the variables under some prefixes, by their names without the prefix.
type Source struct {
	values   map[string]string
	prefixes map[string]string
	last     string
}

// Environment returns the variables that are not blank. Where several prefixes
// have one, the last wins.
func Environment(prefixes ...string) Source {
	s := Source{values: map[string]string{}, prefixes: map[string]string{}}
	for _, prefix := range prefixes {
		s.last = prefix
		for variable, value := range env.ToMap(os.Environ()) {
			if name, ok := strings.CutPrefix(variable, prefix); ok && strings.TrimSpace(value) != "" {
				s.values[name], s.prefixes[name] = value, prefix
			}
		}
	}
	return s
}

// Variable returns the full name under which a variable was, or should be, set.
func (s Source) Variable(name string) string {
	if prefix, ok := s.prefixes[name]; ok {
		return prefix + name
	}
	return s.last + name
}

// Value returns a variable without the space around it, or "".
func (s Source) Value(name string) string { return strings.TrimSpace(s.values[name]) }

// Has reports whether a variable is set and not blank.
func (s Source) Has(name string) bool { return s.values[name] != "" }

// Parse fills a struct by its env tags, and reports every bad value by its variable.
func Parse[T any](s Source) (T, error) {
	var parsed T
	err := env.ParseWithOptions(&parsed, env.Options{Environment: s.values, FuncMap: parsers})
	all, ok := errors.AsType[env.AggregateError](err)
	if !ok {
		return parsed, err
	}
	for i, err := range all.Errors {
		if bad, ok := errors.AsType[env.ParseError](err); ok {
			field, _ := reflect.TypeFor[T]().FieldByName(bad.Name)
			all.Errors[i] = fmt.Errorf("%s: %w", s.Variable(field.Tag.Get("env")), bad.Err)
		}
	}
	return parsed, errors.Join(all.Errors...)
}

// Secret is text whose spaces count.
type Secret string

// Bytes is a size, written as a number with an optional unit.
type Bytes int

var parsers = map[reflect.Type]env.ParserFunc{
	reflect.TypeFor[string]():        trimmed(func(text string) (string, error) { return text, nil }, ""),
	reflect.TypeFor[int]():           trimmed(strconv.Atoi, "a whole number"),
	reflect.TypeFor[Bytes]():         trimmed(ParseBytes, "a size, such as 64MiB"),
	reflect.TypeFor[bool]():          trimmed(parseSwitch, "true or false"),
	reflect.TypeFor[time.Duration](): trimmed(parseDuration, "a duration with a unit, such as 30s or 1h30m"),
}

func trimmed[T any](parse func(string) (T, error), want string) env.ParserFunc {
	return func(text string) (any, error) {
		value, err := parse(strings.TrimSpace(text))
		if err != nil {
			return nil, fmt.Errorf("%.40q is not %s", text, want)
		}
		return value, nil
	}
}

func parseSwitch(text string) (bool, error) {
	switch text = strings.ToLower(text); text {
	case "yes", "on":
		return true, nil
	case "no", "off":
		return false, nil
	}
	return strconv.ParseBool(text)
}

var sizeForm = regexp.MustCompile(`^([0-9]+(?:\.[0-9]+)?) *(?:([kmg])(i?))?b?$`)

// ParseBytes reads units as Kubernetes does: MB and M are a million bytes, MiB and Mi 1024 × 1024.
func ParseBytes(text string) (Bytes, error) {
	parts := sizeForm.FindStringSubmatch(strings.ToLower(text))
	if parts == nil {
		return 0, strconv.ErrSyntax
	}
	size, err := strconv.ParseFloat(parts[1], 64)
	if unit := parts[2]; unit != "" {
		base := 1000.0
		if parts[3] != "" {
			base = 1024
		}
		size *= math.Pow(base, float64(1+strings.Index("kmg", unit)))
	}
	if err != nil || size >= math.MaxInt {
		return 0, strconv.ErrRange
	}
	return Bytes(size), nil
}

func parseDuration(text string) (time.Duration, error) {
	return time.ParseDuration(strings.ToLower(strings.ReplaceAll(text, " ", "")))
}
