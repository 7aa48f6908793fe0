// Package priorities holds the built-in rules that score nodes.
//
// Each is an [algorithm.Priority] that needs no set-up beyond its exported fields. Its method Describe
// gives its names in a Policy.
//
// To add a rule:
//
//  1. Write it in a new file, with the methods Describe and Scorer. [ResourceLimits], in limits.go, is a short one to copy.
//  2. Add one line for it to Priorities in internal/rules/builtin.go.
//  3. Run "make generate", which updates the Policy's schema and the manual's tables.
//
// Scores must equal kube-scheduler's to the last point, so the order of the
// divisions and of the floating-point operations here is deliberate.
package priorities
