package predicates

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-scheduler/berth/algorithm"
)

// LabelsPresence demands that a node have all of the Labels or, if Presence is
// false, none of them. Their values do not matter.
type LabelsPresence struct {
	Labels   []string
	Presence bool
}

// Describe implements [algorithm.Describer].
func (LabelsPresence) Describe() algorithm.Description {
	return algorithm.Description{
		Argument: "labelsPresence",
		Example:  `{"labels": ["rack"], "presence": true}`,
		Summary:  "nodes that lack one of the labels or, if presence is false, have one",
	}
}

// Filter implements [algorithm.Predicate].
func (l LabelsPresence) Filter(context.Context, *algorithm.Pod, *algorithm.View) (algorithm.Filter, error) {
	firstWrong := func(n *algorithm.Node) int {
		return slices.IndexFunc(l.Labels, func(key string) bool { return labels.Set(n.Labels).Has(key) != l.Presence })
	}
	return nodeFilter(algorithm.NodeObject(noKey{}),
		func(n *algorithm.Node) bool { return firstWrong(n) < 0 },
		"node(s) didn't have the requested labels",
		func(n *algorithm.Node) string {
			if l.Presence {
				return "needs the label " + l.Labels[firstWrong(n)]
			}
			return "must not have the label " + l.Labels[firstWrong(n)]
		},
	), nil
}

// missingLabels describes the wanted labels that the node lacks. It is empty if there are none.
func missingLabels(n *algorithm.Node, want map[string]string) string {
	var missing []string
	for key, value := range want {
		if got, ok := n.Labels[key]; !ok || got != value {
			missing = append(missing, key+"="+value)
		}
	}
	if missing == nil {
		return ""
	}
	slices.Sort(missing)
	return "needs " + strings.Join(missing, ", ")
}
