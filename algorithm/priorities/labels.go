package priorities

import (
	"context"

	"github.com/berth-scheduler/berth/algorithm"
)

// LabelPreferences scores the share of its preferences that a node meets.
type LabelPreferences []LabelPreference

// A LabelPreference is met by a node that has the Label or, if Presence is
// false, by one that lacks it.
type LabelPreference struct {
	Label    string
	Presence bool
}

// Describe implements [algorithm.Describer].
func (LabelPreferences) Describe() algorithm.Description {
	return algorithm.Description{
		Argument: "labelPreference",
		Example:  `{"label": "ssd", "presence": true}`,
		Summary:  "nodes that have the label or, if presence is false, lack it",
	}
}

// Scorer implements [algorithm.Priority].
func (preferences LabelPreferences) Scorer(context.Context, *algorithm.Pod, *algorithm.View, algorithm.NodeSet) (algorithm.Scorer, error) {
	return algorithm.Scorer{
		Score: func(n *algorithm.Node) int64 {
			var met int64
			for _, preference := range preferences {
				if _, has := n.Labels[preference.Label]; has == preference.Presence {
					met++
				}
			}
			return percent(met, int64(len(preferences)))
		},
		Reads: algorithm.NodeObject(noKey{}),
	}, nil
}
