// Package priorities holds the built-in rules that rank nodes, a file each.
//
// Each is an [algorithm.Priority] whose zero value, or whose exported fields,
// are all the set-up it needs. [PreferredNodes] is a good one to read first.
// The method Describe of each gives its names in a Policy.
//
// Scores must equal kube-scheduler's to the last point, so the order of the
// divisions and of the floating-point operations here is deliberate.
package priorities
