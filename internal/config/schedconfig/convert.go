package schedconfig

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	configv1 "k8s.io/kube-scheduler/config/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/algorithm/predicates"
	"github.com/berth-scheduler/berth/algorithm/priorities"
	"github.com/berth-scheduler/berth/internal/rules/volumes"
	"github.com/berth-scheduler/berth/policy"
)

// A Conversion is the kube-scheduler configuration that comes closest to a Policy.
type Conversion struct {
	// Losses describe the parts of the Policy that kube-scheduler lacks, or can only approximate.
	Losses []string

	filters   []string         // the plugins that filter
	weights   map[string]int64 // of those that score
	extenders []configv1.Extender

	strategy      *configv1.ScoringStrategy
	strategyOwner string // the name of the priority that the strategy comes from
	required      []v1.NodeSelectorRequirement
	preferred     []v1.PreferredSchedulingTerm
	hardWeight    int64
}

// Convert converts a Policy. The profile must have been built from that Policy.
func Convert(p *policy.Policy, profile *algorithm.Profile) *Conversion {
	c := &Conversion{weights: map[string]int64{}, hardWeight: 1}
	for _, predicate := range profile.Predicates {
		c.addPredicate(predicate)
	}
	for _, predicate := range profile.Audited {
		c.lose("%s is in audit mode, which has no counterpart", predicate.Name)
	}
	for _, priority := range profile.Priorities {
		c.addPriority(priority)
	}
	if p.AlwaysCheckAllPredicates {
		c.lose("alwaysCheckAllPredicates has no counterpart; it changes only the messages")
	}
	for _, e := range p.Extenders {
		// enableHTTPS is left out: all that it does in kube-scheduler is to turn off the check of a certificate.
		converted := configv1.Extender{
			URLPrefix: e.URLPrefix, FilterVerb: e.FilterVerb, PrioritizeVerb: e.PrioritizeVerb, PreemptVerb: e.PreemptVerb, BindVerb: e.BindVerb,
			Weight: e.Weight, TLSConfig: (*configv1.ExtenderTLSConfig)(e.TLSConfig), HTTPTimeout: metav1.Duration{Duration: e.HTTPTimeout},
			NodeCacheCapable: e.NodeCacheCapable, Ignorable: e.Ignorable,
		}
		for _, resource := range e.ManagedResources {
			// kube-scheduler does not start if it is to ignore a resource and has no such check.
			resource.IgnoredByScheduler = resource.IgnoredByScheduler && slices.Contains(c.filters, nodeResourcesFit)
			converted.ManagedResources = append(converted.ManagedResources, configv1.ExtenderManagedResource(resource))
		}
		c.extenders = append(c.extenders, converted)
	}
	return c
}

func (c *Conversion) lose(format string, args ...any) {
	c.Losses = append(c.Losses, fmt.Sprintf(format, args...))
}

const noCounterpart = "%q has no counterpart; berth extender can serve it to kube-scheduler"

func (c *Conversion) addPredicate(p algorithm.NamedPredicate) {
	switch rule := p.Predicate.(type) {
	case predicates.Gates, predicates.NamedNodes, predicates.Features: // kube-scheduler does these without being configured
	case predicates.NodeCondition, predicates.MemoryPressure, predicates.DiskPressure, predicates.PIDPressure:
		c.lose("%q has no counterpart; nodes in that state are tainted instead, which pods can tolerate", p.Name)
	case volumes.ClassicLimit:
		c.filters = append(c.filters, nodeVolumeLimits)
		c.lose("%q has no counterpart; NodeVolumeLimits applies the limit of the disks' CSI driver instead", p.Name)
	case predicates.LabelsPresence:
		if p.RelaxAfter > 0 || !areLabelKeys(rule.Labels...) {
			c.lose(noCounterpart, p.Name)
			return
		}
		for _, label := range rule.Labels {
			c.required = append(c.required, presence(label, rule.Presence))
		}
		if !slices.Contains(c.filters, nodeAffinity) && rule.Labels != nil {
			c.filters = append(c.filters, nodeAffinity)
			c.lose("%q needs NodeAffinity, which also enforces the node selectors that the Policy leaves out", p.Name)
		}
	default:
		if plugin := pluginOf(rule); plugin != "" && !p.Custom {
			c.filters = append(c.filters, plugin)
		} else {
			c.lose(noCounterpart, p.Name)
		}
	}
}

// pluginOf returns the plugin that does what a rule does, or "".
func pluginOf[Rule any](rule Rule) string {
	if described, ok := any(rule).(algorithm.Describer); ok {
		return described.Describe().Plugin
	}
	return ""
}

func areLabelKeys(keys ...string) bool {
	return !slices.ContainsFunc(keys, func(key string) bool { return validation.IsQualifiedName(key) != nil })
}

func presence(label string, present bool) v1.NodeSelectorRequirement {
	if present {
		return v1.NodeSelectorRequirement{Key: label, Operator: v1.NodeSelectorOpExists}
	}
	return v1.NodeSelectorRequirement{Key: label, Operator: v1.NodeSelectorOpDoesNotExist}
}

func (c *Conversion) addPriority(p algorithm.WeightedPriority) {
	switch rule := p.Priority.(type) {
	case priorities.Equal: // it gives every node the same score
	case priorities.LeastRequested:
		c.setStrategy(p, configv1.ScoringStrategy{Type: configv1.LeastAllocated})
	case priorities.MostRequested:
		c.setStrategy(p, configv1.ScoringStrategy{Type: configv1.MostAllocated})
	case priorities.CapacityRatio:
		c.setStrategy(p, c.ratio(p.Name, rule))
	case priorities.PodAffinity:
		c.weights[interPodAffinity] = p.Weight
		c.hardWeight = rule.HardWeight
	case priorities.SelectorSpread:
		c.weights[podTopologySpread] = cmp.Or(c.weights[podTopologySpread], p.Weight)
		c.lose("%q has only a near counterpart: PodTopologySpread, with its default constraints", p.Name)
	case priorities.LabelPreferences:
		for _, preference := range rule {
			if !areLabelKeys(preference.Label) {
				c.lose(noCounterpart, p.Name)
				return
			}
			term := v1.NodeSelectorTerm{MatchExpressions: []v1.NodeSelectorRequirement{presence(preference.Label, preference.Presence)}}
			weight := int32(min(p.Weight/int64(len(rule)), 100))
			c.preferred = append(c.preferred, v1.PreferredSchedulingTerm{Weight: weight, Preference: term})
		}
		c.weights[nodeAffinity] += p.Weight
		c.lose("%q has only a near counterpart: an addedAffinity, which shares one score with the pod's own preferences", p.Name)
	case priorities.PreferredNodes:
		c.weights[nodeAffinity] += p.Weight
	case priorities.AvoidPods:
		c.lose("%q has no counterpart; give such nodes a PreferNoSchedule taint instead", p.Name)
	default:
		if plugin := pluginOf(rule); plugin != "" && !p.Custom {
			c.weights[plugin] = p.Weight
		} else {
			c.lose(noCounterpart, p.Name)
		}
	}
}

// setStrategy keeps the scoring strategy with the highest weight, since a profile can have only one.
func (c *Conversion) setStrategy(p algorithm.WeightedPriority, strategy configv1.ScoringStrategy) {
	loser := p.Name
	if p.Weight > c.weights[nodeResourcesFit] {
		loser = c.strategyOwner
		c.strategyOwner = p.Name
		c.strategy = &strategy
		c.weights[nodeResourcesFit] = p.Weight
	}
	if loser != "" {
		c.lose("%q is left out, since NodeResourcesFit has only one scoringStrategy", loser)
	}
}

func (c *Conversion) ratio(name string, rule priorities.CapacityRatio) configv1.ScoringStrategy {
	param := &configv1.RequestedToCapacityRatioParam{}
	for _, point := range rule.Shape {
		converted := configv1.UtilizationShapePoint{Utilization: int32(point.Utilization), Score: int32(point.Score / shapeScoreScale)}
		param.Shape = append(param.Shape, converted)
	}
	strategy := configv1.ScoringStrategy{Type: configv1.RequestedToCapacityRatio, RequestedToCapacityRatio: param}
	heaviest := int64(maxResourceWeight)
	for _, r := range rule.Resources {
		heaviest = max(heaviest, r.Weight)
	}
	if heaviest > maxResourceWeight {
		c.lose("the weights of the resources in %q are scaled down to %d at most", name, maxResourceWeight)
	}
	for _, r := range rule.Resources {
		weight := max(1, r.Weight*maxResourceWeight/heaviest)
		strategy.Resources = append(strategy.Resources, configv1.ResourceSpec{Name: string(r.Name), Weight: weight})
	}
	return strategy
}

func (c *Conversion) weightOf(plugin string) int32 {
	return int32(min(c.weights[plugin], math.MaxInt32))
}
