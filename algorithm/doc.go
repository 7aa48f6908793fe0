// Package algorithm decides where a pod belongs.
//
// Start at [Cluster]. Feed it API objects with [Cluster.Set] and
// [Cluster.Delete], then ask [Cluster.Place] for a node or [Cluster.Explain]
// for the reasoning. Both judge by a [Profile], in which each [Predicate]
// rules nodes out and each [Priority] ranks the rest.
//
// If a pod fits nowhere, [Cluster.Preempt] chooses pods to evict.
// To advise another scheduler, pass an [Offer] to [Cluster.Screen] or [Cluster.Rank].
//
// The shortest rule is a [PredicateFunc] or a [PriorityFunc]. A rule that also
// states what it [Reads] is run again only on the nodes that changed.
//
// Nothing here contacts a cluster or modifies its arguments. The same objects,
// pod and seed give the same answer, in whatever order the objects arrived.
package algorithm
