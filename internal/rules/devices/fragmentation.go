package devices

import (
	"context"
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/rules/digest"
)

// Fragmentation favours the nodes on which a pod takes the least from the room that the cluster's other pods with
// devices could use. It builds on fragmentation gradient descent (Weng et al., USENIX ATC 2023), and differs in
// counting devices as lost by degrees as cpu and memory run out, and in how it weighs the shapes of pods.
//
// Make one with [NewFragmentation]. For it to choose the devices on the node too, set [Claims.Packs].
type Fragmentation struct{ claims Claims }

// FragmentationName is what a Policy calls the rule.
const FragmentationName = "DeviceFragmentationPriority"

// NewFragmentation returns the rule.
func NewFragmentation() Fragmentation { return Fragmentation{NewClaims()} }

// Describe implements [algorithm.Describer].
func (Fragmentation) Describe() algorithm.Description {
	return algorithm.Description{
		Names:   []string{FragmentationName},
		Summary: "the nodes, and the devices on them, where the pod leaves the most room that other pods with devices could use",
	}
}

// Watches implements [algorithm.Watcher].
func (f Fragmentation) Watches() []algorithm.Kind { return f.claims.Watches() }

// Scorer implements [algorithm.Priority].
func (f Fragmentation) Scorer(_ context.Context, p *algorithm.Pod, v *algorithm.View, _ algorithm.NodeSet) (algorithm.Scorer, error) {
	pk, err := f.claims.newPacker(p, v)
	if pk == nil {
		v.Fail(err)
		return algorithm.Scorer{}, nil
	}
	const precision = 1e9
	return algorithm.Scorer{
		Score: func(n *algorithm.Node) int64 {
			gain, _ := pk.pack(n)
			return int64(precision * min(max(gain, -precision), precision))
		},
		// The best nodes differ by far less than the worst do, so the scale is finest near the top.
		Normalize: func(raw, lo, hi int64) int64 {
			return algorithm.MaxScore - int64(math.Ceil(algorithm.MaxScore*math.Sqrt(float64(hi-raw)/float64(max(1, hi-lo)))))
		},
		Reads: algorithm.NodeAndPods(pk.key()).AndObjects(),
	}, nil
}

// A packer works out the best use of each node's devices for one pod. It lasts for one scheduling attempt.
type packer struct {
	Claims
	view   *algorithm.View
	pod    *algorithm.Pod
	needs  []need
	demand *demand

	stockOf  func(*algorithm.Node) *stock
	sharesOf func(*algorithm.Node) [][]fraction
	worthOf  func(*algorithm.Node) float64
}

// newPacker returns nil if no pod uses devices.
func (c Claims) newPacker(p *algorithm.Pod, v *algorithm.View) (*packer, error) {
	if len(v.Shapes()) == 0 {
		return nil, nil
	}
	d, err := demandIn(v)
	if err != nil {
		return nil, err
	}
	pk := &packer{Claims: c, view: v, pod: p, demand: d, stockOf: stocksOfNodes(v), sharesOf: d.sharesOfNodes(v, c.selectors)}
	type worthKey digest.Sum
	pk.worthOf = algorithm.Derive(v, algorithm.NodeAndPods(worthKey(d.key)).AndObjects(), func(n *algorithm.Node) float64 {
		return d.worth(new(vacancyOn(n, pk.stockOf(n))), pk.sharesOf(n))
	})
	claims, _ := claimsOf(p.Pod, v) // a pod that lacks one is not scored
	for _, claim := range claims {
		if claim.Status.Allocation == nil {
			pk.needs = append(pk.needs, needsOfClaim(claim, classesIn(v))...)
		}
	}
	for _, r := range p.Requests {
		if class := v.DeviceClassFor(r.Name); class != nil {
			pk.needs = append(pk.needs, needOfResource(r, class))
		}
	}
	return pk, nil
}

func (pk *packer) key() digest.Sum {
	var key digest.Builder
	key.Digest(pk.demand.key)
	for _, r := range pk.pod.Requests {
		key.String(string(r.Name))
		key.Int(r.Amount)
	}
	for _, nd := range pk.needs {
		key.Digest(nd.key)
	}
	return key.Sum()
}

// pack returns by how much the pod would change a node's worth, if it got the devices that are best for it.
func (pk *packer) pack(n *algorithm.Node) (gain float64, chosen []structured.DeviceID) {
	st := pk.stockOf(n)
	room := vacancyOn(n, st)
	room.cpu -= float64(pk.pod.Request(v1.ResourceCPU))
	room.memory -= float64(pk.pod.Request(v1.ResourceMemory))
	room.free, room.added = slices.Clone(st.free), pk.pod
	shares := pk.sharesOf(n)
	for i := range pk.needs {
		nd := &pk.needs[i]
		if _, hasPlugin := nd.pluginHas(n); hasPlugin {
			continue
		}
		wanted := nd.sharesIn(st, pk.view, pk.selectors)
		for range min(nd.count, int64(len(wanted))) {
			if best := pk.bestDevice(&room, wanted, shares); best >= 0 {
				room.free[best] -= wanted[best]
				wanted[best] = 0 // a request gets each device once
				chosen = append(chosen, st.ids[best])
			}
		}
	}
	// Of nodes that are equal otherwise, the fuller one is better, since that keeps others empty.
	const tieBreak = 1e-4
	return pk.demand.worth(&room, shares) - pk.worthOf(n) - tieBreak*pk.freeDevices(&room), chosen
}

// bestDevice returns the device whose share leaves the vacancy worth the most, or -1.
func (pk *packer) bestDevice(room *vacancy, wanted []fraction, shares [][]fraction) int {
	var candidates []int // one of each set of devices that the demand cannot tell apart
	for i, share := range wanted {
		isAlike := func(j int) bool {
			return room.free[j] == room.free[i] && !slices.ContainsFunc(shares, func(of []fraction) bool { return of[i] != of[j] })
		}
		if fits(share, room.free[i]) && !slices.ContainsFunc(candidates, isAlike) {
			candidates = append(candidates, i)
		}
	}
	if len(candidates) == 1 {
		return candidates[0]
	}
	slices.SortStableFunc(candidates, func(i, j int) int { return int(room.free[i] - room.free[j]) })
	best, most := -1, math.Inf(-1)
	for _, i := range candidates {
		room.free[i] -= wanted[i]
		if worth := pk.demand.worth(room, shares); worth > most+1e-9 {
			best, most = i, worth
		}
		room.free[i] += wanted[i]
	}
	return best
}

func (pk *packer) freeDevices(room *vacancy) (devices float64) {
	for _, free := range room.free {
		devices += float64(free) / float64(whole)
	}
	for i := range pk.demand.groups {
		free, _ := pk.demand.groups[i].pluginHas(room.node)
		devices = max(devices, float64(free))
	}
	return devices
}

// withBestFirst reorders a node's devices so that the allocator, which takes the first that fit, tries the best ones first.
func (c Claims) withBestFirst(p *algorithm.Pod, v *algorithm.View, n *algorithm.Node, devices *nodeDevices) *nodeDevices {
	pk, err := c.newPacker(p, v)
	if pk == nil {
		v.Fail(err)
		return devices
	}
	_, chosen := pk.pack(n)
	var pools []*pool
	for _, pool := range devices.pools {
		pools = append(pools, pool.withFirst(chosen))
	}
	return newNodeDevices(n.Node, pools)
}
