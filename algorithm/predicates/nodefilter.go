package predicates

import "github.com/berth-scheduler/berth/algorithm"

// nodeFilter builds the filter of a rule that reads only the Node object and has one way to refuse. Evicting pods
// cannot change its answer.
func nodeFilter(
	reads algorithm.Reads, admit func(*algorithm.Node) bool, text string, detail func(*algorithm.Node) string,
) algorithm.Filter {
	return algorithm.Filter{
		Check: func(n *algorithm.Node) algorithm.Verdict { return algorithm.FitsIf(admit(n)) },
		Why: func(n *algorithm.Node, _ algorithm.Verdict) []algorithm.Reason {
			return []algorithm.Reason{{Text: text, Detail: detail(n), Unresolvable: true}}
		},
		Reads: reads,
	}
}

// noKey is the cache key of a filter that does not depend on the pod.
type noKey struct{}

// generalPredicates is the name under which a Policy asks for the four checks that a kubelet repeats.
const generalPredicates = "GeneralPredicates"
