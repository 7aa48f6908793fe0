// Package predicates holds the built-in rules that filter nodes.
//
// Each is an [algorithm.Predicate] that needs no set-up beyond its exported fields. Its method Describe
// gives its names in a Policy. The reasons are worded as kube-scheduler's are, since people and programs
// search for those words.
//
// To add a rule:
//
//  1. Write it in a new file, with the methods Describe and Filter. [HostName], in hostname.go, is a short one to copy.
//  2. Add one line for it to Predicates in internal/rules/builtin.go.
//  3. Run "make generate", which updates the Policy's schema and the manual's tables.
package predicates
