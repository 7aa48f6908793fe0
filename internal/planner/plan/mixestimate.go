package plan

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/rules/daemon"
)

// amounts are in the units of an [algorithm.Request].
type amounts map[v1.ResourceName]float64

// ownNode is a resource of which each node has one. The pods of the largest workload that allows one pod on a node request it.
const ownNode v1.ResourceName = "a node of its own"

// A podClass is the pods that request the same, and that the same types admit.
type podClass struct {
	requests amounts
	types    []int
}

// classify finds which types could take each pod, by trying it on a new node of each type in each zone.
func (b *buyer) classify(ctx context.Context) {
	defer b.inv.Begin().Rollback()
	r := b.newRun(b.inv)
	probes := b.buy(ctx, r, basket{counts: slices.Repeat([]int{len(b.zones)}, len(b.types))})
	b.measureNet(r, probes)
	apart := largestKeptApart(b.pods)
	byReplica, byKey := map[string]*podClass{}, map[string]*podClass{}
	b.classOf = map[algorithm.PodID]*podClass{}
	for _, pod := range b.pods {
		class := &podClass{requests: amounts{}}
		for _, request := range algorithm.NewPod(pod).Requests {
			class.requests[request.Name] = float64(request.Amount)
		}
		if controllerOf(pod) == apart {
			class.requests[ownNode] = 1
		}
		replica := fmt.Sprint(controllerOf(pod), class.requests, b.inv.Pod(pod.Namespace, pod.Name).Claims)
		if byReplica[replica] == nil {
			class.types = b.typesAdmitting(ctx, pod, class.requests, probes)
			key := fmt.Sprint(*class)
			byKey[key] = cmp.Or(byKey[key], class)
			byReplica[replica] = byKey[key]
		}
		b.classOf[algorithm.IDOf(pod)] = byReplica[replica]
	}
}

// measureNet leaves nothing to a type whose daemon pods do not fit.
func (b *buyer) measureNet(r *run, probes [][]string) {
	tooSmall := sets.New[string]()
	for _, p := range r.pending {
		tooSmall.Insert(daemon.NodeOf(p.Pod))
	}
	b.inv.Cluster.Inspect(func(v *algorithm.View) {
		for _, names := range probes {
			net := amounts{}
			for _, name := range names {
				n := v.Node(name)
				for resource := range n.Status.Allocatable {
					if usage := n.Usage(resource); !tooSmall.Has(name) {
						net[resource], net[ownNode] = max(net[resource], float64(usage.Allocatable-usage.Requested)), 1
					}
				}
			}
			b.net = append(b.net, net)
		}
	})
}

func (b *buyer) typesAdmitting(ctx context.Context, pod *v1.Pod, requests amounts, probes [][]string) (types []int) {
	admits := func(node string) bool {
		refusals, err := b.inv.Cluster.Refusals(ctx, b.ProfileOf(pod), pod, node)
		return err == nil && !slices.ContainsFunc(refusals, func(r algorithm.Refusal) bool { return r.Unresolvable })
	}
	for i := range b.types {
		if b.nodesFor(requests, i) <= 1 && b.types[i].Max > 0 && slices.ContainsFunc(probes[i], admits) {
			types = append(types, i)
			b.zonesMatter = b.zonesMatter || slices.ContainsFunc(probes[i], func(node string) bool { return !admits(node) })
		}
	}
	return types
}

// controllerOf names a pod's controller, or else the pod.
func controllerOf(pod *v1.Pod) string {
	owner := inventory.OwnerOf(pod)
	return pod.Namespace + "/" + owner.Kind + "/" + cmp.Or(owner.Name, pod.Name)
}

func largestKeptApart(pods []*v1.Pod) (controller string) {
	counts := map[string]int{}
	for _, pod := range pods {
		repelsItself := func(term v1.PodAffinityTerm) bool {
			selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
			return err == nil && term.TopologyKey == v1.LabelHostname && term.Namespaces == nil && selector.Matches(labels.Set(pod.Labels))
		}
		terms := cmp.Or(cmp.Or(pod.Spec.Affinity, &v1.Affinity{}).PodAntiAffinity, &v1.PodAntiAffinity{})
		required := terms.RequiredDuringSchedulingIgnoredDuringExecution
		if slices.ContainsFunc(required, repelsItself) || algorithm.NewPod(pod).HostPorts != nil {
			counts[controllerOf(pod)]++
			if counts[controllerOf(pod)] > counts[controller] {
				controller = controllerOf(pod)
			}
		}
	}
	return controller
}

// nodesFor returns how many nodes of a type it takes to have some amounts.
func (b *buyer) nodesFor(requests amounts, i int) (nodes float64) {
	for name, amount := range requests {
		nodes = max(nodes, amount/b.net[i][name])
	}
	return nodes
}

// noPreference is in place of the index of a preferred type.
const noPreference = -1

// demandOf adds up the pods of each class. It leaves out the types of which no more can be bought, and
// then the pods that no type admits. A pod that the preferred type admits is kept to that.
func (b *buyer) demandOf(pods []algorithm.PodID, bought []int, preferred int) (demand []podClass) {
	counts := map[*podClass]float64{}
	for _, id := range pods {
		counts[b.classOf[id]]++
	}
	for class, count := range counts {
		sum := podClass{requests: maps.Clone(class.requests)}
		for name := range sum.requests {
			sum.requests[name] *= count
		}
		sum.types = slices.DeleteFunc(slices.Clone(class.types), func(i int) bool { return bought != nil && bought[i] >= b.types[i].Max })
		if slices.Contains(sum.types, preferred) {
			sum.types = []int{preferred}
		}
		if len(sum.types) > 0 {
			demand = append(demand, sum)
		}
	}
	slices.SortFunc(demand, func(a, b podClass) int { return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b)) }) // so that sums repeat exactly
	return demand
}

// totalFor adds up the part of a demand that a type admits, and reports whether that is all of it.
func totalFor(demand []podClass, i int) (total amounts, isAll bool) {
	total, isAll = amounts{}, true
	for _, class := range demand {
		if !slices.Contains(class.types, i) {
			isAll = false
			continue
		}
		for name, amount := range class.requests {
			total[name] += amount
		}
	}
	return total, isAll
}

// preferences returns the few types that cost the least for the pods that they admit, with noPreference second.
func (b *buyer) preferences(pods []algorithm.PodID) (types []int) {
	const few = 3
	demand := b.demandOf(pods, nil, noPreference)
	values := b.relax(demand).values
	markup := map[int]float64{}
	for c, class := range demand {
		for _, i := range class.types {
			markup[i] += values[c]
		}
	}
	for i, value := range markup {
		total, _ := totalFor(demand, i)
		markup[i] = b.types[i].Price * b.nodesFor(total, i) / value
	}
	types = slices.SortedFunc(maps.Keys(markup), func(i, j int) int { return cmp.Or(cmp.Compare(markup[i], markup[j]), i-j) })
	return slices.Insert(types[:min(len(types), few)], min(len(types), 1), noPreference)
}

// cover returns nodes to buy next: those that a demand would fill or, if it fills none, the cheapest that hold it.
func (b *buyer) cover(demand []podClass) []int {
	counts := make([]int, len(b.types))
	if len(demand) == 0 {
		return counts
	}
	fractions := b.relax(demand).nodes
	for i, nodes := range fractions {
		counts[i] = int(nodes)
	}
	if slices.Max(counts) > 0 {
		return counts
	}
	best, count, lowest := slices.Index(fractions, slices.Max(fractions)), 1.0, math.Inf(1)
	for i, t := range b.types {
		total, isAll := totalFor(demand, i)
		if nodes := math.Ceil(b.nodesFor(total, i)); isAll && nodes*t.Price < lowest {
			best, count, lowest = i, nodes, nodes*t.Price
		}
	}
	counts[best] = int(count)
	return counts
}

// fillOne reports whether the pods that are left would fill a node of the preferred type.
func (b *buyer) fillOne(have basket, preferred int) bool {
	if preferred == noPreference {
		return false
	}
	total, _ := totalFor(b.demandOf(have.ids, have.counts, preferred), preferred)
	return b.nodesFor(total, preferred) >= 1
}
