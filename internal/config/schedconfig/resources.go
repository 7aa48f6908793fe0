package schedconfig

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/algorithm/predicates"
	"github.com/berth-scheduler/berth/algorithm/priorities"
	"github.com/berth-scheduler/berth/policy"
)

const (
	maxResourceWeight = 100
	shapeScoreScale   = algorithm.MaxScore / policy.MaxShapeScore // converts a shape's score to a node's
)

func cpuAndMemory() []priorities.ResourceWeight {
	return []priorities.ResourceWeight{{Name: v1.ResourceCPU, Weight: 1}, {Name: v1.ResourceMemory, Weight: 1}}
}

func (a argReader) fit(args configv1.NodeResourcesFitArgs) {
	rule := predicates.Resources{Ignored: a.extenders.IgnoredResources(), IgnoredGroups: args.IgnoredResourceGroups}
	if rule.Ignored == nil {
		for _, name := range args.IgnoredResources {
			rule.Ignored = append(rule.Ignored, v1.ResourceName(name))
		}
	} else if args.IgnoredResources != nil {
		const cause = "as in kube-scheduler, the extenders' ignoredByScheduler resources replace these"
		a.warn(a.path.Child("ignoredResources"), cause, "list them under an extender, or use ignoredResourceGroups")
	}
	for i, group := range args.IgnoredResourceGroups {
		if strings.Contains(group, "/") {
			a.fault(a.path.Child("ignoredResourceGroups").Index(i), fmt.Sprintf("%.80q is not a group", group), "give the part before the slash")
		}
	}
	a.filters[nodeResourcesFit] = []algorithm.Predicate{rule}
	if args.ScoringStrategy != nil {
		a.scorers[nodeResourcesFit] = a.strategy(a.path.Child("scoringStrategy"), args.ScoringStrategy)
	}
}

func (a argReader) strategy(path *field.Path, given *configv1.ScoringStrategy) algorithm.Priority {
	resources := a.resources(path.Child("resources"), given.Resources, maxResourceWeight)
	if given.RequestedToCapacityRatio != nil && given.Type != configv1.RequestedToCapacityRatio {
		a.fault(path.Child("requestedToCapacityRatio"), "this would not be used", "remove it, or write type: RequestedToCapacityRatio")
	}
	switch given.Type {
	case configv1.LeastAllocated:
		return priorities.LeastRequested{Resources: resources}
	case configv1.MostAllocated:
		return priorities.MostRequested{Resources: resources}
	case configv1.RequestedToCapacityRatio:
		shape := ptr.Deref(given.RequestedToCapacityRatio, configv1.RequestedToCapacityRatioParam{}).Shape
		return priorities.CapacityRatio{Resources: resources, Shape: a.shape(path.Child("requestedToCapacityRatio", "shape"), shape)}
	}
	const fix = "use LeastAllocated, MostAllocated or RequestedToCapacityRatio"
	a.fault(path.Child("type"), fmt.Sprintf("there is no strategy %.80q", given.Type), fix)
	return nil
}

// resources converts a list of weighted resources. It returns nil for the default list, for which the rules have
// faster code.
func (a argReader) resources(path *field.Path, given []configv1.ResourceSpec, maxWeight int64) (resources []priorities.ResourceWeight) {
	for i, r := range given {
		a.inRange(path.Index(i).Child("weight"), cmp.Or(r.Weight, 1), 1, maxWeight)
		resources = append(resources, priorities.ResourceWeight{Name: v1.ResourceName(r.Name), Weight: cmp.Or(r.Weight, 1)})
	}
	if slices.Equal(resources, cpuAndMemory()) {
		return nil
	}
	return resources
}

func (a argReader) shape(path *field.Path, given []configv1.UtilizationShapePoint) (shape []priorities.Point) {
	if len(given) == 0 {
		a.fault(path, "the shape has no points", "add one, such as {utilization: 100, score: 10}")
	}
	least := int64(0)
	for i, point := range given {
		a.inRange(path.Index(i).Child("utilization"), int64(point.Utilization), least, 100) // so that they rise
		a.inRange(path.Index(i).Child("score"), int64(point.Score), 0, policy.MaxShapeScore)
		least = int64(point.Utilization) + 1
		shape = append(shape, priorities.Point{Utilization: int64(point.Utilization), Score: int64(point.Score) * shapeScoreScale})
	}
	return shape
}

func (a argReader) balance(args configv1.NodeResourcesBalancedAllocationArgs) {
	var rule priorities.Balanced
	for _, r := range a.resources(a.path.Child("resources"), args.Resources, 1) {
		rule.Resources = append(rule.Resources, r.Name)
	}
	a.scorers[balancedAllocation] = rule
}
