package rebalance

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-scheduler/berth/algorithm"
)

// This file estimates how much room nodes have. The estimates only choose what to try: the scheduler decides whether pods fit.

// amounts are in the units of an [algorithm.Request].
type amounts map[v1.ResourceName]float64

func (a amounts) add(requests []algorithm.Request, sign float64) {
	for _, r := range requests {
		a[r.Name] += sign * float64(r.Amount)
	}
}

// A pool is the nodes that admit the same pods, as far as their taints and labels show.
type pool struct {
	// averagePod is the unit of room and load.
	averagePod amounts
	// scarce is the resource that ran out in an earlier search, or "". A scheduler tends to give a node the pods that
	// suit its shape, so the other resources are then taken to go further, by the factor stretch.
	scarce  v1.ResourceName
	stretch float64
	// shape is that of one of its nodes, and isMixed says that another has a very different one.
	shape   float64
	isMixed bool
}

// room returns how many average pods fit in some free amounts.
func (pl *pool) room(free amounts) float64 {
	room := math.Inf(1)
	for name, amount := range pl.averagePod {
		if pl.scarce != "" && name != pl.scarce && name != v1.ResourcePods {
			amount /= pl.stretch
		}
		room = min(room, max(0, free[name])/amount)
	}
	if math.IsInf(room, 1) {
		return 0
	}
	return room
}

// worth returns how many average pods a node holds if it stays and is filled.
func (n *node) worth() float64 {
	free, load := maps.Clone(n.net), 0.0
	for _, p := range n.pods {
		free.add(p.requests, -1)
	}
	names := sets.List(sets.KeySet(n.pool.averagePod).Delete(v1.ResourcePods))
	if n.pool.scarce != "" {
		names = []v1.ResourceName{n.pool.scarce}
	}
	for _, name := range names {
		load += (n.net[name] - free[name]) / n.pool.averagePod[name] / float64(len(names))
	}
	return load + n.pool.room(free)
}

// measure sets the requests and sizes of pods, and what nodes have for them.
func (s *search) measure() {
	total := amounts{}
	s.inv.Cluster.Inspect(func(v *algorithm.View) {
		for _, n := range s.nodes {
			inEngine := v.Node(n.Name)
			n.net = amounts{}
			for name := range n.Status.Allocatable {
				n.net[name] = float64(inEngine.Usage(name).Allocatable)
				total[name] += n.net[name]
			}
			for _, assigned := range inEngine.Pods() {
				if p := s.pods[assigned.PodID]; p != nil {
					p.requests = assigned.Requests
				} else {
					n.net.add(assigned.Requests, -1)
				}
			}
		}
	})
	for _, n := range s.nodes {
		for _, p := range n.pods {
			for _, r := range p.requests {
				p.size = max(p.size, float64(r.Amount)*float64(len(s.nodes))/max(1, total[r.Name]))
			}
		}
		slices.SortStableFunc(n.pods, largestFirst)
	}
}

func largestFirst(a, b *pod) int { return cmp.Compare(b.size, a.size) }

// addSelectedLabels adds the keys of the node labels that a pod requires.
func addSelectedLabels(keys sets.Set[string], pod *v1.Pod) {
	keys.Insert(slices.Collect(maps.Keys(pod.Spec.NodeSelector))...)
	affinity := cmp.Or(cmp.Or(pod.Spec.Affinity, &v1.Affinity{}).NodeAffinity, &v1.NodeAffinity{})
	for _, term := range cmp.Or(affinity.RequiredDuringSchedulingIgnoredDuringExecution, &v1.NodeSelector{}).NodeSelectorTerms {
		for _, requirement := range term.MatchExpressions {
			keys.Insert(requirement.Key)
		}
	}
}

func (s *search) formPools(selectedLabels sets.Set[string]) {
	keys := sets.List(selectedLabels.Delete(v1.LabelHostname))
	pools := map[string]*pool{}
	for _, n := range s.nodes {
		traits := []string{fmt.Sprint(n.accelerators > 0)}
		for _, label := range keys {
			traits = append(traits, n.Labels[label])
		}
		for _, taint := range n.Spec.Taints {
			if taint.Key != v1.TaintNodeUnschedulable && taint.Effect != v1.TaintEffectPreferNoSchedule {
				traits = append(traits, taint.ToString())
			}
		}
		key := strings.Join(traits, " ")
		n.pool = cmp.Or(pools[key], &pool{averagePod: amounts{}, shape: n.net.shape()})
		n.pool.isMixed = n.pool.isMixed || math.Abs(n.net.shape()-n.pool.shape) > 0.5
		pools[key] = n.pool
		for _, p := range n.pods {
			n.pool.averagePod.add(p.requests, 1)
		}
	}
	for _, pl := range pools {
		pods := pl.averagePod[v1.ResourcePods]
		for name := range pl.averagePod {
			pl.averagePod[name] /= pods
		}
	}
}

// A leftover is what is free on those nodes of a pool that are not cordoned.
type leftover struct {
	room  float64
	total amounts
}

func (s *search) leftovers() map[*pool]*leftover {
	left, free := map[*pool]*leftover{}, amounts{}
	s.inv.Cluster.Inspect(func(v *algorithm.View) {
		for _, n := range s.nodes {
			if left[n.pool] == nil {
				left[n.pool] = &leftover{total: amounts{}}
			}
			inEngine := v.Node(n.Name)
			if inEngine.Spec.Unschedulable {
				continue
			}
			for name := range n.pool.averagePod {
				usage := inEngine.Usage(name)
				free[name] = float64(usage.Allocatable - usage.Requested)
				left[n.pool].total[name] += free[name]
			}
			left[n.pool].room += n.pool.room(free)
		}
	})
	return left
}

// scarcest returns the resource of which the least is left, in average pods.
func (pl *pool) scarcest(left amounts) (scarcest v1.ResourceName) {
	for _, name := range sets.List(sets.KeySet(pl.averagePod)) {
		if scarcest == "" || left[name]/pl.averagePod[name] < left[scarcest]/pl.averagePod[scarcest] {
			scarcest = name
		}
	}
	return scarcest
}
