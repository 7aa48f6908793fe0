// Package status sums up a cluster from its listers. Start at [Of].
package status

import (
	"cmp"
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	metricsv1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"
	"k8s.io/utils/clock"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/cli/report"
	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/engine/requests"
	"github.com/berth-scheduler/berth/internal/input/subject"
	"github.com/berth-scheduler/berth/internal/kube"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/planner/usage"
	"github.com/berth-scheduler/berth/internal/rules/devices"
	"github.com/berth-scheduler/berth/listers"
)

// Kinds returns what a status shows besides nodes and pods, if it can be read.
func Kinds() []algorithm.Kind {
	return []algorithm.Kind{
		algorithm.NodeMetrics, algorithm.DeviceClasses, algorithm.ResourceSlices, algorithm.ResourceClaims, algorithm.DeviceTaintRules,
	}
}

// Measured is the use that metrics.k8s.io reports, by the name of the node.
type Measured map[string]v1.ResourceList

// sum returns nil if none of the nodes has a figure for the resource.
func (m Measured) sum(nodes []*v1.Node, name v1.ResourceName) *report.Use {
	sum, count := usage.ByResource{}, 0
	for _, n := range nodes {
		if used, ok := m[n.Name][name]; ok {
			count++
			sum.Add(name, algorithm.Usage{Requested: requests.Amount(name, used), Allocatable: requests.Amount(name, n.Status.Allocatable[name])})
		}
	}
	if count == 0 {
		return nil
	}
	return report.NewUse(usage.NewShare(name, sum[name]), count)
}

// Of sums up a cluster. It counts only the pods in scope, but the requests of all pods.
// If label is set, it also groups the nodes by the values of that label. The others are objects of the [Kinds].
func Of(ctx context.Context, registry *listers.Registry, others []kinds.Object, scope subject.Scope, label string) (*report.Status, error) {
	var failure error
	list := func(l listers.Lister[*v1.Pod]) []*v1.Pod {
		pods, err := l.List(ctx, nil)
		failure = cmp.Or(failure, err)
		return pods
	}
	inScope := func(pods []*v1.Pod) []*v1.Pod {
		return slices.DeleteFunc(pods, func(pod *v1.Pod) bool { return !scope.Admits(pod) })
	}
	pods := list(registry.Pods())
	finished := inScope(list(registry.FinishedPods()))
	nodes, err := registry.Nodes().List(ctx, nil) // after the pods, or a pod on a new node would seem orphaned
	if err := cmp.Or(failure, err); err != nil {
		return nil, err
	}
	s := &report.Status{By: label}
	cluster := engine.NewCluster(clock.RealClock{})
	for _, node := range nodes {
		cluster.Set(node)
	}
	for _, pod := range pods {
		cluster.Set(pod)
	}
	measured := Measured{}
	for _, obj := range others {
		cluster.Set(obj)
		if figures, ok := obj.(*metricsv1.NodeMetrics); ok {
			measured[figures.Name] = figures.Usage
		}
	}
	s.Devices = devices.UseByClass(ctx, cluster)
	s.Group = groups(cluster, nodes, measured, func(*v1.Node) string { return "" })[0]
	if label != "" {
		s.Groups = groups(cluster, nodes, measured, func(n *v1.Node) string { return n.Labels[label] })
	}

	schedulers := sets.New[string]()
	p := &s.Pods
	pods = inScope(pods)
	for _, pod := range slices.Concat(pods, finished) {
		schedulers.Insert(schedulerOf(pod))
		switch {
		case pod.Spec.NodeName != "" && !cluster.HasNode(pod.Spec.NodeName):
			p.Orphaned++
		case engine.Finished(pod):
			p.Finished++
		case pod.Spec.NodeName != "":
			p.Scheduled++
		case len(pod.Spec.SchedulingGates) > 0 && pod.DeletionTimestamp == nil:
			p.Gated++
		}
	}
	unschedulable := inScope(list(registry.UnschedulablePods()))
	p.Unschedulable, p.ByCause = countBy(unschedulable, causeFinder())
	unprocessed := inScope(list(registry.UnprocessedPods(sets.List(schedulers)...)))
	p.Unprocessed, p.ByScheduler = countBy(unprocessed, func(pod *v1.Pod) []string { return []string{schedulerOf(pod)} })
	p.Other = max(0, len(pods)+len(finished)-p.Orphaned-p.Finished-p.Scheduled-p.Gated-p.Unschedulable-p.Unprocessed)
	return s, failure
}

func schedulerOf(pod *v1.Pod) string { return cmp.Or(pod.Spec.SchedulerName, v1.DefaultSchedulerName) }

// groups sums up the nodes by the value that valueOf gives them. It returns one empty group if there are no nodes.
func groups(cluster *engine.Cluster, nodes []*v1.Node, measured Measured, valueOf func(*v1.Node) string) (groups []report.Group) {
	usages := usage.Measure(cluster, func(n *v1.Node) (string, bool) { return valueOf(n), true })
	counts, members := map[string]report.NodeCounts{}, map[string][]*v1.Node{}
	for _, n := range nodes {
		members[valueOf(n)] = append(members[valueOf(n)], n)
		c := counts[valueOf(n)]
		c.Total++
		switch {
		case !kube.IsHealthy(n):
			c.NotReady++
		case n.Spec.Unschedulable:
			c.Cordoned++
		default:
			c.Ready++
		}
		counts[valueOf(n)] = c
	}
	if len(nodes) == 0 {
		counts[""] = report.NodeCounts{}
	}
	resources := usage.ResourcesToShow(usage.Total(usages))
	for _, value := range slices.Sorted(maps.Keys(counts)) {
		g := report.Group{Value: value, Nodes: counts[value]}
		for _, name := range resources {
			share := usage.NewShare(name, usages[value][name])
			g.Resources = append(g.Resources, report.ResourceShare{Resource: string(name), Share: share, Use: measured.sum(members[value], name)})
		}
		groups = append(groups, g)
	}
	return groups
}

func countBy(pods []*v1.Pod, keysOf func(*v1.Pod) []string) (total int, byKey map[string]int) {
	byKey = map[string]int{}
	for _, pod := range pods {
		for key := range sets.New(keysOf(pod)...) {
			byKey[key]++
		}
	}
	return len(pods), byKey
}

// causeFinder returns a function that extracts the reasons from a scheduler's message, without their counts of nodes.
func causeFinder() func(*v1.Pod) []string {
	const trailer = `(?: (?:preemption:|no new claims|still not schedulable|not found$).*)?$`
	frame := regexp.MustCompile(`(?s)^0/\d+ nodes are available: (.*?)\.?` + trailer)
	count := regexp.MustCompile(`(?:^|, )\d+ `)
	return func(pod *v1.Pod) []string {
		message := cmp.Or(strings.TrimSpace(kube.Unscheduled(pod).Message), "no message")
		if match := frame.FindStringSubmatch(message); match != nil {
			return slices.DeleteFunc(count.Split(match[1], -1), func(cause string) bool { return cause == "" })
		}
		return []string{message}
	}
}
