// Package upgrade tests the two promises of CHANGELOG.md against the releases themselves. It builds the command
// and the programs in testdata from their trees and from this one, and is skipped unless it is told of the last:
//
//	SHAREQ_TEST_RELEASE=$(scripts/release) go test ./test/upgrade
//
// The test of the outbox also needs SHAREQ_TEST_POSTGRESQL. scripts/check-api compares the Go API,
// and the fault suite's scenario upgrade deploys under load.
package upgrade
