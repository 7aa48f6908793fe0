package schedconfig

import (
	"cmp"

	"k8s.io/apimachinery/pkg/util/validation/field"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/algorithm/predicates"
	"github.com/berth-scheduler/berth/internal/rules"
	"github.com/berth-scheduler/berth/internal/rules/devices"
)

// pluginRules holds the rules that stand for each plugin of one profile, by the plugin's name.
type pluginRules struct {
	filters    map[string][]algorithm.Predicate
	scorers    map[string]algorithm.Priority
	preemption algorithm.PreemptionSettings
}

func defaultRules() pluginRules {
	r := pluginRules{filters: map[string][]algorithm.Predicate{}, scorers: map[string]algorithm.Priority{}}
	for _, rule := range rules.Predicates(rules.Settings{}) {
		if plugin := rule.Describe().Plugin; plugin != "" {
			r.filters[plugin] = []algorithm.Predicate{rule}
		}
	}
	for _, rule := range rules.Priorities(rules.Settings{}) {
		if plugin := rule.Describe().Plugin; plugin != "" {
			r.scorers[plugin] = rule
		}
	}
	return r
}

func (c *Config) readProfile(path *field.Path, given configv1.KubeSchedulerProfile) *algorithm.Profile {
	running := c.readPlugins(path.Child("plugins"), cmp.Or(given.Plugins, &configv1.Plugins{}))
	r := c.readArguments(path.Child("pluginConfig"), given.PluginConfig)

	if !running[postFilter].has(dynamicResources) {
		claims := devices.NewClaims()
		claims.KeepAllocations = true
		r.filters[dynamicResources] = []algorithm.Predicate{claims}
	}
	if !running[filter].has(dynamicResources) {
		resources := r.filters[nodeResourcesFit][0].(predicates.Resources)
		resources.PluginsOnly = true
		r.filters[nodeResourcesFit][0] = resources
	}
	profile := &algorithm.Profile{ReplicasAlike: true, Preemption: r.preemption}
	profile.Preemption.Disabled = !running[postFilter].has(defaultPreemption)
	add := func(name string, filters ...algorithm.Predicate) {
		for _, rule := range filters {
			profile.Predicates = append(profile.Predicates, algorithm.NamedPredicate{Name: name, Predicate: rule})
		}
	}
	add(schedulingGates, predicates.Gates{})
	if running[preFilter].has(nodeAffinity) {
		add(nodeAffinity, predicates.NamedNodes{})
	}
	for _, p := range running[filter] {
		add(p.Name, r.filters[p.Name]...)
	}
	add(declaredFeatures, predicates.Features{})
	for _, p := range running[score] {
		if rule := r.scorers[p.Name]; rule != nil {
			weight := int64(max(1, ptr.Deref(p.Weight, 0)))
			profile.Priorities = append(profile.Priorities, algorithm.WeightedPriority{Name: p.Name, Weight: weight, Priority: rule})
		}
	}
	return profile
}
