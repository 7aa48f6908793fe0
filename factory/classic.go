package factory

import (
	"cmp"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/algorithm/predicates"
	"github.com/berth-scheduler/berth/algorithm/priorities"
	"github.com/berth-scheduler/berth/policy"
)

// This file has what is peculiar to the rules of Kubernetes' own Policy format.

const (
	evenPodsSpread   = "EvenPodsSpreadPriority"
	selectorSpread   = "SelectorSpreadPriority"
	serviceSpreading = "ServiceSpreadingPriority"
)

// namesWithoutEffect are predicates that mean the rule in their argument, and nothing without one.
func namesWithoutEffect() []string {
	return []string{"CheckServiceAffinity", "checkServiceAffinity", "CheckNodeLabelPresence"}
}

// classicRule returns the rule for an argument that has a field of its own in a Policy, or nil.
func classicRule(a *policy.Argument) algorithm.Describer {
	switch {
	case a.LabelsPresence != nil:
		return predicates.LabelsPresence(*a.LabelsPresence)
	case a.ServiceAffinity != nil:
		return predicates.ServiceAffinity(*a.ServiceAffinity)
	case a.LabelPreference != nil:
		return priorities.LabelPreferences{priorities.LabelPreference(*a.LabelPreference)}
	case a.ServiceAntiAffinity != nil:
		return priorities.ServiceAntiAffinity{Labels: []string{a.ServiceAntiAffinity.Label}}
	case a.CapacityRatio != nil:
		return capacityRatio(a.CapacityRatio)
	}
	return nil
}

func capacityRatio(a *policy.CapacityRatio) priorities.CapacityRatio {
	var rule priorities.CapacityRatio
	for _, point := range a.Shape {
		score := int64(point.Score) * algorithm.MaxScore / policy.MaxShapeScore
		rule.Shape = append(rule.Shape, priorities.Point{Utilization: int64(point.Utilization), Score: score})
	}
	for _, r := range a.Resources {
		rule.Resources = append(rule.Resources, priorities.ResourceWeight{Name: v1.ResourceName(r.Name), Weight: int64(cmp.Or(r.Weight, 1))})
	}
	return rule
}

// merged joins the priorities that Kubernetes 1.22 ran as one, provided that
// their weights are equal. Rounding makes that differ from scoring them apart.
func merged(rules []algorithm.WeightedPriority) []algorithm.WeightedPriority {
	rules = mergeKind(rules, func(a, b priorities.LabelPreferences) priorities.LabelPreferences { return slices.Concat(a, b) })
	rules = mergeKind(rules, func(a, b priorities.ServiceAntiAffinity) priorities.ServiceAntiAffinity {
		return priorities.ServiceAntiAffinity{Labels: slices.Concat(a.Labels, b.Labels)}
	})
	// Each of these stands in for those before it.
	spreading := []string{serviceSpreading, selectorSpread, evenPodsSpread}
	rank := func(rule algorithm.WeightedPriority) int {
		switch rule.Priority.(type) {
		case priorities.SelectorSpread, priorities.TopologySpread:
			return slices.Index(spreading, rule.Name)
		}
		return -1
	}
	return slices.DeleteFunc(slices.Clone(rules), func(old algorithm.WeightedPriority) bool {
		return rank(old) >= 0 && slices.ContainsFunc(rules, func(other algorithm.WeightedPriority) bool {
			return rank(other) > rank(old) && other.Weight == old.Weight
		})
	})
}

// mergeKind replaces the rules of type T with one, whose weight is the sum of theirs.
func mergeKind[T algorithm.Priority](rules []algorithm.WeightedPriority, join func(a, b T) T) []algorithm.WeightedPriority {
	var (
		others []algorithm.WeightedPriority
		joined T
		names  []string
		weight int64
	)
	for _, rule := range rules {
		part, ok := rule.Priority.(T)
		switch {
		case !ok:
			others = append(others, rule)
		case names != nil && rule.Weight != weight:
			return rules
		default:
			joined = join(joined, part)
			names = append(names, rule.Name)
			weight = rule.Weight
		}
	}
	if len(names) < 2 {
		return rules
	}
	return append(others, algorithm.WeightedPriority{Name: strings.Join(names, "+"), Weight: weight * int64(len(names)), Priority: joined})
}
