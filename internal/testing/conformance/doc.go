// Package conformance holds berth to decisions recorded from the real
// kube-scheduler. It is all tests: start at testdata/README.md.
package conformance
