// Package predicates holds the built-in rules that rule nodes out, a file each.
//
// Each is an [algorithm.Predicate] whose zero value, or whose exported fields,
// are all the set-up it needs. [Resources] is a good one to read first. Their
// reasons are worded as kube-scheduler's are, since people and tools search for
// those words. The method Describe of each gives its names in a Policy.
package predicates
