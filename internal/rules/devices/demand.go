package devices

import (
	"cmp"
	"maps"
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/cel"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/rules/digest"
)

const (
	// maxShapes is how many of the commonest shapes of pod are taken to be the demand.
	maxShapes = 128
	// maxPerDevice keeps pods that take a tiny share from outweighing all the others.
	maxPerDevice = 32
)

// A demand is the pods that a cluster gets, grouped by the devices that they need. It never changes.
type demand struct {
	groups []demandGroup
	// needsKey covers the needs of the groups, and key covers everything.
	needsKey, key digest.Sum
}

type demandGroup struct {
	need
	sizes []podSize
}

// A podSize is the cpu and memory of some pods. The weights of a demand add up to 1.
type podSize struct{ cpu, memory, weight float64 }

type demandKey digest.Sum

// weightOf gives rare shapes more than their share, since their room is the hardest to find again once it
// is gone. It is rounded so that it seldom changes, because every change has all nodes scored again.
func weightOf(shape engine.Shape) int64 { return int64(math.Round(math.Sqrt(float64(shape.Pods)))) }

// demandIn learns the demand from the pods that a cluster has now, running and pending.
func demandIn(v *algorithm.View) (*demand, error) {
	shapes := v.Shapes()
	shapes = shapes[:min(len(shapes), maxShapes)]
	key := digest.NewBuilder(40 * len(shapes))
	known, providers := classesIn(v), map[v1.ResourceName]*resourcev1.DeviceClass{}
	for _, name := range slices.Sorted(maps.Keys(known)) {
		key.String(name)
		key.Message(&known[name].Spec)
	}
	for _, shape := range shapes {
		key.Digest(shape.Key)
		key.Int(weightOf(shape))
		for _, r := range shape.Extended {
			providers[r.Name] = v.DeviceClassFor(r.Name)
			key.Bool(providers[r.Name] != nil)
		}
	}
	return algorithm.Compute(v, demandKey(key.Sum()), func(*algorithm.Steps) *demand { return newDemand(shapes, known, providers) })
}

func classesIn(v *algorithm.View) classes {
	known := classes{}
	for class := range algorithm.List[*resourcev1.DeviceClass](v) {
		known[class.Name] = class
	}
	return known
}

func newDemand(shapes []engine.Shape, known classes, providers map[v1.ResourceName]*resourcev1.DeviceClass) *demand {
	// In an order of their own, so that the keys stay the same when one shape overtakes another.
	shapes = slices.SortedFunc(slices.Values(shapes), func(a, b engine.Shape) int { return slices.Compare(a.Key[:], b.Key[:]) })
	var total float64
	for _, shape := range shapes {
		total += float64(weightOf(shape))
	}
	byNeed := map[digest.Sum]*demandGroup{}
	var key digest.Builder
	for _, shape := range shapes {
		var needs []need
		for _, claim := range shape.Claims {
			needs = append(needs, needsOfClaim(claim, known)...)
		}
		for _, r := range shape.Extended {
			needs = append(needs, needOfResource(r, providers[r.Name]))
		}
		key.Digest(shape.Key)
		key.Int(weightOf(shape))
		for _, nd := range needs {
			key.Digest(nd.key)
			byNeed[nd.key] = cmp.Or(byNeed[nd.key], &demandGroup{need: nd})
			size := podSize{float64(shape.CPU), float64(shape.Memory), float64(weightOf(shape)) / total}
			byNeed[nd.key].sizes = append(byNeed[nd.key].sizes, size)
		}
	}
	d := &demand{key: key.Sum()}
	var needsKey digest.Builder
	for _, sum := range slices.SortedFunc(maps.Keys(byNeed), func(a, b digest.Sum) int { return slices.Compare(a[:], b[:]) }) {
		d.groups = append(d.groups, *byNeed[sum])
		needsKey.Digest(sum)
	}
	d.needsKey = needsKey.Sum()
	return d
}

// sharesOfNodes returns a function that gives, for each group, the shares that it would take of a node's devices.
func (d *demand) sharesOfNodes(v *algorithm.View, cache *cel.Cache) func(*algorithm.Node) [][]fraction {
	type sharesKey digest.Sum
	stockOf := stocksOfNodes(v)
	return algorithm.Derive(v, algorithm.NodeObject(sharesKey(d.needsKey)).AndObjects(), func(n *algorithm.Node) (shares [][]fraction) {
		for i := range d.groups {
			shares = append(shares, d.groups[i].sharesIn(stockOf(n), v, cache))
		}
		return shares
	})
}

// A vacancy is what is free on a node, now or once a pod has been added.
type vacancy struct {
	node        *algorithm.Node
	cpu, memory float64
	free        []fraction
	added       *algorithm.Pod // or nil
}

func vacancyOn(n *algorithm.Node, st *stock) vacancy {
	cpu, memory := n.Usage(v1.ResourceCPU), n.Usage(v1.ResourceMemory)
	return vacancy{
		node: n, cpu: float64(cpu.Allocatable - cpu.Requested), memory: float64(memory.Allocatable - memory.Requested), free: st.free,
	}
}

// usable returns how much of the free devices a need could use, and the smallest share of one that it would take.
func (room *vacancy) usable(nd *need, shares []fraction) (devices float64, share fraction) {
	var sum, count int64
	share = whole
	if free, hasPlugin := nd.pluginHas(room.node); hasPlugin {
		count = free
		if room.added != nil {
			count -= room.added.Request(nd.resource)
		}
		sum, shares = count*int64(whole), nil
	}
	for i, wanted := range shares {
		if fits(wanted, room.free[i]) {
			sum, count, share = sum+int64(room.free[i]), count+1, min(share, wanted)
		}
	}
	if count < nd.count {
		return 0, share
	}
	return float64(sum) / float64(whole), share
}

// hosts returns how many pods of a size the free cpu and memory are enough for.
func (room *vacancy) hosts(size podSize) float64 {
	return min(timesIn(size.cpu, room.cpu), timesIn(size.memory, room.memory))
}

func timesIn(request, free float64) float64 {
	if request == 0 {
		return math.Inf(1)
	}
	return free / request
}

// worth returns how much of a vacancy the demand could use. For each shape of pod, that is the free parts of the devices
// that are large enough for it, as far as there is cpu and memory to give each of those a pod. It is counted in such pods.
func (d *demand) worth(room *vacancy, shares [][]fraction) (worth float64) {
	for i := range d.groups {
		g := &d.groups[i]
		devices, share := room.usable(&g.need, shares[i])
		if devices == 0 {
			continue
		}
		var sum float64
		for _, size := range g.sizes {
			if hosts := room.hosts(size); hosts >= 1 {
				sum += size.weight * min(devices/float64(g.count), hosts)
			}
		}
		worth += sum * min(maxPerDevice, float64(whole)/float64(share)) // a device that is shared n ways hosts n pods
	}
	return worth
}
