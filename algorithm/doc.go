// Package algorithm has what you need to write a scheduling rule, and to judge pods without an API server.
//
// A [Predicate] rules nodes out, and a [Priority] ranks the rest. The shortest way to write one is as a
// [PredicateFunc] or a [PriorityFunc]. A rule sees the cluster through a [View]. If it also states what it
// [Reads], it is run again only on the nodes that have changed.
//
// To judge pods, start at [Cluster]. Nothing here contacts a cluster or modifies its arguments. The same
// objects, pod and seed give the same answer, in whatever order the objects arrived.
//
// Most types here are declared in berth's engine, which has many more names than are meant for other
// programs. Each links to its declaration, where its fields and methods are described.
package algorithm
