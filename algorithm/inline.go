package algorithm

// callPerNode is never run. The compiler inlines a method of the engine into a rule only if a
// package that the rule imports has inlined it too. These are the methods that rules call for
// every node, and inlining them makes scoring about a sixth faster.
//
//nolint:unused // it only has to be compiled
func callPerNode(n *Node, p *Pod, r Resource, set NodeSet, count *Count, tally *Tally) {
	r.On(n)
	set.Has(n)
	count.On(n)
	tally.At(n)
	n.Pods()
	p.Request("")
}
