package predicates

import "github.com/berth-scheduler/berth/algorithm"

// nodeTest is the filter of a rule that reads only the node object, and so has
// one way to refuse, which no eviction can change.
func nodeTest(reads algorithm.Reads, admit func(*algorithm.Node) bool, text string, detail func(*algorithm.Node) string) algorithm.Filter {
	return algorithm.Filter{
		Check: func(n *algorithm.Node) algorithm.Verdict { return algorithm.FitsIf(admit(n)) },
		Why: func(n *algorithm.Node, _ algorithm.Verdict) []algorithm.Reason {
			return []algorithm.Reason{{Text: text, Detail: detail(n), Unresolvable: true}}
		},
		Reads: reads,
	}
}

// noKey is the key of a test that takes nothing from the pod.
type noKey struct{}

// general is the name under which a Policy asks for the four checks that a kubelet repeats.
const general = "GeneralPredicates"
