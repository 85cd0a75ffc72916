package kafkatest

import (
	"crypto/rand"
	"os"
	"testing"
)

// Setenv sets variables until the test ends, and returns their prefix. No other
// test has that prefix, so unlike t.Setenv it suits a parallel test.
func Setenv(t testing.TB, variables map[string]string) (prefix string) {
	t.Helper()
	prefix = "TEST_" + rand.Text() + "_"
	for name, value := range variables {
		Must(t, os.Setenv(prefix+name, value))
		t.Cleanup(func() { Must(t, os.Unsetenv(prefix+name)) })
	}
	return prefix
}
