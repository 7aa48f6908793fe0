package devices

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine"
)

// A ClassUse is how the devices of a DeviceClass, or of an extended resource, are used. Its JSON keys are a contract.
type ClassUse struct {
	Class string `json:"class"`
	// The amounts are in devices, and have a fraction where devices are shared.
	Allocated float64 `json:"allocated"`
	Free      float64 `json:"free"`
	// Unusable is the part of Free that is too small for any of the cluster's pods, or
	// on a node that lacks the cpu or memory for them. It is 0 if no pod uses such devices.
	Unusable float64 `json:"unusable"`

	isWanted bool
}

// UseByClass sums up the devices of the nodes that are not cordoned.
func UseByClass(ctx context.Context, cluster *engine.Cluster) (list []ClassUse) {
	cache := NewClaims().selectors
	_ = cluster.InspectSlowly(ctx, func(v *algorithm.View) { // if a selector is too slow, there is no list
		list = nil
		d, err := demandIn(v)
		if err != nil {
			v.Fail(err)
			return
		}
		s := survey{demand: d, byClass: map[string]*ClassUse{}}
		stockOf, sharesOf, known := stocksOfNodes(v), d.sharesOfNodes(v, cache), classesIn(v)
		for n := range v.Nodes(v.All()) {
			if n.Spec.Unschedulable {
				continue
			}
			s.room, s.shares = vacancyOn(n, stockOf(n)), sharesOf(n)
			s.addPlugins()
			for name, class := range known {
				every := newNeed(&resourcev1.ExactDeviceRequest{Tolerations: []resourcev1.DeviceToleration{{}}}, class)
				s.addClass(name, every.sharesIn(stockOf(n), v, cache))
			}
		}
		list = s.totals()
	})
	return list
}

// A survey adds up the use of devices, one node at a time.
type survey struct {
	*demand
	byClass map[string]*ClassUse
	room    vacancy
	shares  [][]fraction
}

func (s *survey) add(class string, all, free float64, isWanted, isUsable bool) {
	use := cmp.Or(s.byClass[class], &ClassUse{Class: class})
	s.byClass[class] = use
	use.Allocated, use.Free, use.isWanted = use.Allocated+all-free, use.Free+free, use.isWanted || isWanted
	if !isUsable {
		use.Unusable += free
	}
}

// canRun reports whether some pod of a group would fit on the node.
func (s *survey) canRun(group int) bool {
	devices, _ := s.room.usable(&s.groups[group].need, s.shares[group])
	return devices > 0 && slices.ContainsFunc(s.groups[group].sizes, func(size podSize) bool { return s.room.hosts(size) >= 1 })
}

func (s *survey) addPlugins() {
	for name := range s.room.node.Status.Allocatable {
		usage := s.room.node.Usage(name)
		if usage.Allocatable == 0 || !strings.Contains(string(name), "/") {
			continue
		}
		var isWanted, isUsable bool
		for g := range s.groups {
			if s.groups[g].resource == name {
				isWanted, isUsable = true, isUsable || s.canRun(g)
			}
		}
		s.add(string(name), float64(usage.Allocatable), float64(max(0, usage.Allocatable-usage.Requested)), isWanted, isUsable)
	}
}

// addClass takes shares that are not 0 for the devices of the class.
func (s *survey) addClass(name string, ofClass []fraction) {
	for i, free := range s.room.free {
		if ofClass[i] == 0 {
			continue
		}
		var isWanted, isUsable bool
		for g := range s.groups {
			isWanted = isWanted || s.shares[g][i] > 0
			isUsable = isUsable || fits(s.shares[g][i], free) && s.canRun(g)
		}
		s.add(name, 1, float64(free)/float64(whole), isWanted, isUsable)
	}
}

func (s *survey) totals() (list []ClassUse) {
	round := func(devices float64) float64 { return math.Round(100*devices) / 100 }
	for _, name := range slices.Sorted(maps.Keys(s.byClass)) {
		use := s.byClass[name]
		list = append(list, ClassUse{Class: name, Allocated: round(use.Allocated), Free: round(use.Free)})
		if use.isWanted {
			list[len(list)-1].Unusable = round(use.Unusable)
		}
	}
	return list
}
