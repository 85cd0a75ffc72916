// Package upgrade tests the two promises of CHANGELOG.md against the last release itself.
// It builds the command and one service from both trees, and is skipped unless it is told of the other:
//
//	SHAREQ_TEST_RELEASE=$(scripts/release) go test ./test/upgrade
//
// scripts/check-api compares the Go API, and the fault suite's scenario upgrade deploys under load.
package upgrade
