package schedconfig

import (
	"fmt"
	"math"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/algorithm/predicates"
	"github.com/berth-scheduler/berth/algorithm/priorities"
	"github.com/berth-scheduler/berth/internal/config/document"
)

// An argReader applies one plugin's arguments to the rules.
type argReader struct {
	*Config
	*pluginRules
	path *field.Path
}

func (c *Config) readArguments(path *field.Path, entries []configv1.PluginConfig) pluginRules {
	r := defaultRules()
	r.filters[nodeResourcesFit] = []algorithm.Predicate{predicates.Resources{Ignored: c.extenders.IgnoredResources()}}
	bindTimeout := defaultBindTimeout
	for i, entry := range entries {
		a := argReader{c, &r, path.Index(i).Child("args")}
		if slices.ContainsFunc(entries[:i], func(e configv1.PluginConfig) bool { return e.Name == entry.Name }) {
			c.fault(path.Index(i).Child("name"), fmt.Sprintf("%.80q is configured twice", entry.Name), "keep only one")
		}
		switch entry.Name {
		case nodeResourcesFit:
			a.fit(decodeArgs[configv1.NodeResourcesFitArgs](a, entry.Name))
		case balancedAllocation:
			a.balance(decodeArgs[configv1.NodeResourcesBalancedAllocationArgs](a, entry.Name))
		case nodeAffinity:
			a.nodeAffinity(decodeArgs[configv1.NodeAffinityArgs](a, entry.Name))
		case podTopologySpread:
			a.spread(decodeArgs[configv1.PodTopologySpreadArgs](a, entry.Name))
		case interPodAffinity:
			a.podAffinity(decodeArgs[configv1.InterPodAffinityArgs](a, entry.Name))
		case defaultPreemption:
			a.preempt(decodeArgs[configv1.DefaultPreemptionArgs](a, entry.Name))
		case volumeBinding:
			bindTimeout = a.volumes(decodeArgs[configv1.VolumeBindingArgs](a, entry.Name))
		case dynamicResources:
			a.devices(decodeArgs[configv1.DynamicResourcesArgs](a, entry.Name))
		default:
			if _, known := pluginNamed(entry.Name); known {
				decodeArgs[metav1.TypeMeta](a, entry.Name)
			} else {
				c.fault(path.Index(i).Child("name"), fmt.Sprintf("berth has no plugin %.80q", entry.Name), suggestPlugin(entry.Name, "remove it"))
			}
		}
	}
	if c.BindTimeout != 0 && c.BindTimeout != bindTimeout {
		c.fault(path, "VolumeBinding's bindTimeoutSeconds differs from an earlier profile's", "give them all the same")
	}
	c.BindTimeout = bindTimeout
	return r
}

// decodeArgs decodes the args of a plugin. If there are none, it returns the zero value.
func decodeArgs[Args any](a argReader, plugin string) (args Args) {
	v := a.source.At(a.path)
	if v == nil {
		return args
	}
	document.Decode(&a.source, a.path, v, &args)
	if given := v.TextAt("kind"); given != "" && given != plugin+"Args" {
		a.fault(a.path.Child("kind"), fmt.Sprintf("%.80q is not for %s", given, plugin), "remove it")
	}
	return args
}

func (a argReader) nodeAffinity(args configv1.NodeAffinityArgs) {
	added := ptr.Deref(args.AddedAffinity, v1.NodeAffinity{})
	path := a.path.Child("addedAffinity")
	const fix = "write it as a pod's node affinity"
	if required := added.RequiredDuringSchedulingIgnoredDuringExecution; required != nil {
		selector, err := nodeaffinity.NewNodeSelector(required)
		if err != nil {
			a.fault(path, err.Error(), fix)
		}
		a.filters[nodeAffinity] = []algorithm.Predicate{predicates.AddedAffinity{Required: selector}, predicates.NodeAffinity{}}
	}
	preferred := added.PreferredDuringSchedulingIgnoredDuringExecution
	if _, err := nodeaffinity.NewPreferredSchedulingTerms(preferred); err != nil {
		a.fault(path, err.Error(), fix)
	}
	for i, term := range preferred {
		a.inRange(path.Child("preferredDuringSchedulingIgnoredDuringExecution").Index(i).Child("weight"), int64(term.Weight), 0, math.MaxInt32)
	}
	a.scorers[nodeAffinity] = priorities.PreferredNodes{Added: preferred}
}

func (a argReader) spread(args configv1.PodTopologySpreadArgs) {
	switch args.DefaultingType {
	case configv1.ListDefaulting:
		a.filters[podTopologySpread] = []algorithm.Predicate{predicates.TopologySpread{Defaults: args.DefaultConstraints}}
		// The list must not be nil, which would select the built-in constraints.
		a.scorers[podTopologySpread] = priorities.TopologySpread{Defaults: append([]v1.TopologySpreadConstraint{}, args.DefaultConstraints...)}
	case "", configv1.SystemDefaulting:
		if len(args.DefaultConstraints) > 0 {
			a.fault(a.path.Child("defaultConstraints"), "these would not be used", "add defaultingType: List")
		}
	default:
		a.fault(a.path.Child("defaultingType"), fmt.Sprintf("there is no type %.80q", args.DefaultingType), "use System or List")
	}
	for i, c := range args.DefaultConstraints {
		path := a.path.Child("defaultConstraints").Index(i)
		a.inRange(path.Child("maxSkew"), int64(c.MaxSkew), 1, math.MaxInt32)
		if validation.IsQualifiedName(c.TopologyKey) != nil {
			cause := fmt.Sprintf("no node can have the label %.80q", c.TopologyKey)
			a.fault(path.Child("topologyKey"), cause, "give one such as "+v1.LabelTopologyZone)
		}
		if c.WhenUnsatisfiable != v1.DoNotSchedule && c.WhenUnsatisfiable != v1.ScheduleAnyway {
			cause := fmt.Sprintf("there is no action %.80q", c.WhenUnsatisfiable)
			a.fault(path.Child("whenUnsatisfiable"), cause, "use DoNotSchedule or ScheduleAnyway")
		}
		if c.LabelSelector != nil || c.MatchLabelKeys != nil {
			a.fault(path, "labelSelector and matchLabelKeys would not be used, since a pod's Services and controller give its peers", "remove them")
		}
	}
}

func (a argReader) podAffinity(args configv1.InterPodAffinityArgs) {
	weight := int64(ptr.Deref(args.HardPodAffinityWeight, 1))
	a.inRange(a.path.Child("hardPodAffinityWeight"), weight, 0, 100)
	a.scorers[interPodAffinity] = priorities.PodAffinity{HardWeight: weight, OnlyIfOwn: args.IgnorePreferredTermsOfExistingPods}
}

func (a argReader) preempt(args configv1.DefaultPreemptionArgs) {
	nodes := ptr.Deref(args.MinCandidateNodesAbsolute, 100)
	percent := ptr.Deref(args.MinCandidateNodesPercentage, 10)
	a.inRange(a.path.Child("minCandidateNodesPercentage"), int64(percent), 0, 100)
	a.inRange(a.path.Child("minCandidateNodesAbsolute"), int64(nodes), int64(max(0, 1-percent)), math.MaxInt32) // not both can be 0
	a.preemption = algorithm.PreemptionSettings{MinCandidates: int(nodes), MinPercent: int(percent)}
}

const defaultBindTimeout = 10 * time.Minute

func (a argReader) volumes(args configv1.VolumeBindingArgs) (bindTimeout time.Duration) {
	if args.Shape != nil {
		a.fault(a.path.Child("shape"), "berth scores storage capacity by the default shape alone", "remove it")
	}
	seconds := ptr.Deref(args.BindTimeoutSeconds, int64(defaultBindTimeout.Seconds()))
	a.inRange(a.path.Child("bindTimeoutSeconds"), seconds, 1, maxSeconds)
	return time.Duration(seconds) * time.Second
}

func (a argReader) devices(args configv1.DynamicResourcesArgs) {
	requireDefault := func(key string, given *metav1.Duration, only time.Duration, cause string) {
		if given != nil && given.Duration != only {
			a.fault(a.path.Child(key), cause, "remove it")
		}
	}
	const filterTimeout, bindingTimeout = configv1.DynamicResourcesFilterTimeoutDefault, configv1.DynamicResourcesBindingTimeoutDefault
	requireDefault("filterTimeout", args.FilterTimeout, filterTimeout, "berth bounds the search for devices by steps, not by time")
	requireDefault("bindingTimeout", args.BindingTimeout, bindingTimeout, fmt.Sprint("in berth this is always ", bindingTimeout))
}
