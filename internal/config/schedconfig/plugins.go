package schedconfig

import (
	"fmt"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-scheduler/berth/internal/config/nearest"
	"github.com/berth-scheduler/berth/internal/rules"
)

// The names of kube-scheduler's plugins.
const (
	schedulingGates    = "SchedulingGates"
	prioritySort       = "PrioritySort"
	nodeUnschedulable  = "NodeUnschedulable"
	nodeName           = "NodeName"
	taintToleration    = "TaintToleration"
	nodeAffinity       = "NodeAffinity"
	nodePorts          = "NodePorts"
	nodeResourcesFit   = "NodeResourcesFit"
	volumeRestrictions = "VolumeRestrictions"
	nodeVolumeLimits   = "NodeVolumeLimits"
	volumeBinding      = "VolumeBinding"
	volumeZone         = "VolumeZone"
	podTopologySpread  = "PodTopologySpread"
	interPodAffinity   = "InterPodAffinity"
	dynamicResources   = "DynamicResources"
	defaultPreemption  = "DefaultPreemption"
	balancedAllocation = "NodeResourcesBalancedAllocation"
	imageLocality      = "ImageLocality"
	defaultBinder      = "DefaultBinder"

	declaredFeatures = "NodeDeclaredFeatures"
	ebsLimits        = "EBSLimits"
	gcePDLimits      = "GCEPDLimits"
	azureDiskLimits  = "AzureDiskLimits"
	cinderLimits     = "CinderLimits"
)

// A point is an extension point: a key under a profile's plugins.
type point string

const (
	multiPoint point = "multiPoint"
	preEnqueue point = "preEnqueue"
	queueSort  point = "queueSort"
	preFilter  point = "preFilter"
	filter     point = "filter"
	postFilter point = "postFilter"
	preScore   point = "preScore"
	score      point = "score"
	reserve    point = "reserve"
	preBind    point = "preBind"
	bind       point = "bind"
)

func pluginSets(p *configv1.Plugins) map[point]configv1.PluginSet {
	return map[point]configv1.PluginSet{
		multiPoint: p.MultiPoint, preEnqueue: p.PreEnqueue, queueSort: p.QueueSort,
		preFilter: p.PreFilter, filter: p.Filter, postFilter: p.PostFilter, preScore: p.PreScore, score: p.Score,
		reserve: p.Reserve, "permit": p.Permit, preBind: p.PreBind, bind: p.Bind, "postBind": p.PostBind,
		"placementGenerate": p.PlacementGenerate, "placementScore": p.PlacementScore, "podGroupPostFilter": p.PodGroupPostFilter,
	}
}

// A plugin describes one of kube-scheduler's plugins.
type plugin struct {
	name   string
	weight int32 // by default, if it scores
	// jobs are the things that the plugin does, such as filtering. Each lists the extension points that it needs, and
	// berth cannot run it at only some of them. The first point decides whether the job is enabled.
	jobs [][]point
	// essential ones cannot be disabled, and optional ones are not among the defaults.
	essential, optional bool
	// risk is what can happen if it does not filter.
	risk string
}

// plugins returns the plugins that berth supports, in the order of kube-scheduler 1.34's default profile.
func plugins() []plugin {
	simple, filters, scores := []point{filter}, []point{filter, preFilter}, []point{score, preScore}
	all := []plugin{
		{name: schedulingGates, jobs: [][]point{{preEnqueue}}}, // its rule always runs, since no gated pod can be bound
		{name: prioritySort, jobs: [][]point{{queueSort}}, essential: true},
		{name: nodeUnschedulable, jobs: [][]point{simple}, risk: "pods can land on cordoned nodes"},
		{name: nodeName, jobs: [][]point{simple}},
		{name: taintToleration, jobs: [][]point{simple, scores}, risk: "pods can land on nodes whose taints they do not tolerate"},
		{name: nodeAffinity, jobs: [][]point{filters, {score}, {preScore}}, risk: "pods can land on nodes that their selectors forbid"},
		{name: nodePorts, jobs: [][]point{filters}, risk: "pods can land where their host ports are taken"},
		{name: nodeResourcesFit, jobs: [][]point{filters, {score}, {preScore}}, risk: "pods can land on nodes that have no room for them"},
		{name: volumeRestrictions, jobs: [][]point{filters}, risk: "pods can be given a disk that another holds alone"},
		{name: ebsLimits, jobs: [][]point{filters}, optional: true},
		{name: gcePDLimits, jobs: [][]point{filters}, optional: true},
		{name: nodeVolumeLimits, jobs: [][]point{filters}, risk: "pods can land on nodes that can attach no more volumes"},
		{name: azureDiskLimits, jobs: [][]point{filters}, optional: true},
		{name: cinderLimits, jobs: [][]point{filters}, optional: true},
		{
			name: volumeBinding, jobs: [][]point{{filter, preFilter, reserve, preBind}, {score}, {preScore}},
			risk: "pods can land away from their volumes, and claims that wait for a consumer are never bound",
		},
		{name: volumeZone, jobs: [][]point{filters}, risk: "pods can land outside the zone of their volumes"},
		{name: podTopologySpread, jobs: [][]point{filters, scores}, risk: "DoNotSchedule spread constraints are not kept"},
		{name: interPodAffinity, jobs: [][]point{filters, scores}, risk: "required pod affinity and anti-affinity are not kept"},
		{
			name: dynamicResources, jobs: [][]point{{filter, preFilter, reserve, preBind}, {postFilter}, {preEnqueue}, {score}},
			risk: "pods are bound without their devices",
		},
		{name: declaredFeatures, jobs: [][]point{filters}, optional: true}, // its rule always runs
		{name: defaultPreemption, jobs: [][]point{{postFilter}, {preEnqueue}}},
		{name: balancedAllocation, jobs: [][]point{{score}, {preScore}}},
		{name: imageLocality, jobs: [][]point{{score}}},
		{name: defaultBinder, jobs: [][]point{{bind}}, essential: true},
	}
	for _, d := range rules.Describe(rules.Priorities(rules.Settings{})) {
		if i := slices.IndexFunc(all, func(p plugin) bool { return p.name == d.Plugin }); i >= 0 {
			all[i].weight = int32(d.Weight)
		}
	}
	return all
}

func pluginNamed(name string) (plugin, bool) {
	all := plugins()
	if i := slices.IndexFunc(all, func(p plugin) bool { return p.name == name }); i >= 0 {
		return all[i], true
	}
	return plugin{}, false
}

func (p plugin) worksAt(at point) bool { return slices.Contains(slices.Concat(p.jobs...), at) }

// A pluginList is the plugins that run at one point, in order.
type pluginList []configv1.Plugin

func (l pluginList) index(name string) int {
	return slices.IndexFunc(l, func(p configv1.Plugin) bool { return p.Name == name })
}

func (l pluginList) has(name string) bool { return l.index(name) >= 0 }

// enabledPlugins merges a profile's plugin sets with the defaults, and returns the plugins that run at each extension
// point.
func enabledPlugins(sets map[point]configv1.PluginSet) map[point]pluginList {
	var everywhere pluginList
	for _, p := range plugins() {
		if off := pluginList(sets[multiPoint].Disabled); !p.optional && !off.has(p.name) && !off.has("*") {
			everywhere = append(everywhere, configv1.Plugin{Name: p.name, Weight: &p.weight})
		}
	}
	for _, listed := range sets[multiPoint].Enabled {
		if i := everywhere.index(listed.Name); i >= 0 {
			everywhere[i] = listed
		} else {
			everywhere = append(everywhere, listed)
		}
	}

	all := map[point]pluginList{}
	for at, set := range sets {
		on, off := pluginList(set.Enabled), pluginList(set.Disabled)
		inherited := slices.DeleteFunc(slices.Clone(everywhere), func(entry configv1.Plugin) bool {
			p, _ := pluginNamed(entry.Name)
			return !p.worksAt(at) || off.has(entry.Name) || off.has("*")
		})
		// Those that are listed again come first, and those that are new to the point last.
		again := slices.DeleteFunc(slices.Clone(on), func(p configv1.Plugin) bool { return !inherited.has(p.Name) })
		added := slices.DeleteFunc(slices.Clone(on), func(p configv1.Plugin) bool { return inherited.has(p.Name) })
		unlisted := slices.DeleteFunc(inherited, func(p configv1.Plugin) bool { return on.has(p.Name) })
		all[at] = slices.Concat(again, unlisted, added)
	}
	return all
}

func (c *Config) readPlugins(path *field.Path, given *configv1.Plugins) map[point]pluginList {
	sets := pluginSets(given)
	for at, set := range sets {
		for i, entry := range set.Enabled {
			c.checkEnabled(path.Child(string(at), "enabled").Index(i), at, entry, set.Enabled[:i])
		}
		for i, entry := range set.Disabled {
			if _, known := pluginNamed(entry.Name); !known && entry.Name != "*" {
				cause := fmt.Sprintf("there is no plugin %.80q to disable", entry.Name)
				c.warn(path.Child(string(at), "disabled").Index(i), cause, suggestPlugin(entry.Name, "remove it"))
			}
		}
	}
	running := enabledPlugins(sets)
	for _, p := range plugins() {
		if p.risk != "" && !running[filter].has(p.name) {
			c.warn(path, fmt.Sprintf("the profile does not filter by %s, so %s", p.name, p.risk), "enable it")
		}
		for _, job := range p.jobs {
			c.checkJob(path, p, job, running)
		}
	}
	return running
}

// checkJob checks that a plugin's job is not enabled at only some of the extension points that it needs.
func (c *Config) checkJob(path *field.Path, p plugin, job []point, running map[point]pluginList) {
	enabled := running[job[0]].has(p.name)
	if p.essential && !enabled {
		c.fault(path, fmt.Sprintf("berth cannot do without %s", p.name), "enable it")
	}
	const fix = "enable or disable it at both, or under multiPoint"
	for _, at := range job[1:] {
		runs := running[at].has(p.name)
		switch {
		case enabled && !runs:
			c.fault(path, fmt.Sprintf("berth cannot run %s at %s without %s", p.name, job[0], at), fix)
		case !enabled && runs && at == reserve:
			c.fault(path, fmt.Sprintf("berth cannot run %s at %s without %s", p.name, at, job[0]), fix)
		}
	}
}

func (c *Config) checkEnabled(path *field.Path, at point, entry configv1.Plugin, earlier pluginList) {
	p, known := pluginNamed(entry.Name)
	switch {
	case !known:
		fix := suggestPlugin(entry.Name, "remove it, or write it as a rule in a Policy")
		c.fault(path.Child("name"), fmt.Sprintf("berth has no plugin %.80q", entry.Name), fix)
	case at != multiPoint && !p.worksAt(at):
		c.fault(path.Child("name"), fmt.Sprintf("%s does nothing at %s", p.name, at), "remove it")
	case earlier.has(entry.Name):
		c.fault(path.Child("name"), p.name+" is listed twice", "keep only one")
	}
	c.inRange(path.Child("weight"), int64(ptr.Deref(entry.Weight, 0)), 0, math.MaxInt32)
}

func suggestPlugin(name, otherwise string) string {
	var names []string
	for _, p := range plugins() {
		names = append(names, p.name)
	}
	if meant, ok := nearest.Among(name, names); ok {
		return fmt.Sprintf("did you mean %q?", meant)
	}
	return otherwise
}
