package plan

import (
	"cmp"
	"context"
	"errors"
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
	"github.com/berth-scheduler/berth/internal/input/nodetypes"
	"github.com/berth-scheduler/berth/internal/model/workload"
)

// A Mix is the nodes to buy for the pending pods.
type Mix struct {
	Purchases  []Purchase `json:"mix"`
	Cost       float64    `json:"cost"`
	LowerBound float64    `json:"lowerBound"`
	// Pending counts the pods that do not fit without new nodes. StillPending are those that no more nodes would help.
	Pending      int       `json:"podsPending"`
	StillPending []Pending `json:"stillPending"`
	// PendingInQueueOrder is how many more pods find no place if they are not scheduled largest first.
	PendingInQueueOrder int `json:"pendingInQueueOrder"`
	inventory.Basis
}

// A Purchase is some nodes of one type.
type Purchase struct {
	Type  string  `json:"type"`
	Count int     `json:"count"`
	Cost  float64 `json:"cost"`
	// Zones has the count for each zone, if some pod cannot go to every zone.
	Zones map[string]int `json:"zones,omitempty"`
}

// A buyer looks for the cheapest mix. Estimates say what to try, and each try places every pod.
type buyer struct {
	Planner
	inv     *inventory.Inventory
	types   []nodetypes.Type
	zones   []string
	pods    []*v1.Pod // largest first
	classOf map[algorithm.PodID]*podClass
	net     []amounts // for each type, what its daemon pods leave
	placed  int       // by all the tries so far
	// zonesMatter says that some pod can go to one zone and not to another.
	zonesMatter bool
}

// A basket has a number of nodes for each type, and the pods that do not fit on them.
type basket struct {
	counts []int
	// extra are more nodes, which name their zones. omitted are the slots that are not bought after all.
	extra   []slot
	omitted sets.Set[slot]
	left    []Pending
	ids     []algorithm.PodID // of the same pods
}

// A slot is one of the nodes of a basket. Those that name no zone go to the zones in turn.
type slot struct {
	serial, typeIndex int
	zone              string
}

func (b *buyer) zoneOf(s slot) string { return cmp.Or(s.zone, b.zones[s.serial%len(b.zones)]) }

// slots returns the nodes to buy.
func (k basket) slots() (slots []slot) {
	for i, count := range k.counts {
		for range count {
			slots = append(slots, slot{serial: len(slots), typeIndex: i})
		}
	}
	return slices.DeleteFunc(append(slots, k.extra...), k.omitted.Has)
}

// mixEffort is how many pods may be placed before the search stops trying alternatives.
const mixEffort = 150_000

// CheapestMix makes the changes, and finds the cheapest nodes that it can on which the pending pods fit.
func (p Planner) CheapestMix(ctx context.Context, inv *inventory.Inventory, c Changes, types []nodetypes.Type) (*Mix, error) {
	zones := sets.New[string]()
	for _, node := range inventory.List[*v1.Node](inv, "") {
		zones.Insert(node.Labels[v1.LabelTopologyZone])
	}
	if len(zones) > 1 {
		zones.Delete("")
	}
	r := p.newRun(inv)
	if err := r.simulate(ctx, c); err != nil {
		return nil, err
	}
	r.controllers.CreateOutOfOrder()
	r.settle(ctx)
	waiting := inv.Pods("", func(p *inventory.Pod) bool {
		return p.Node == "" && p.Active() && !p.IsDaemonOrStatic() && !r.outOfScope.Has(p.PodID)
	})
	inQueueOrder := inventory.Objects(waiting)
	sortLargestFirst(inv, waiting, types...)
	b := &buyer{Planner: p.WithoutPreemption(), inv: inv, types: types, zones: sets.List(zones), pods: inventory.Objects(waiting)}
	r.Meter.Begin("Trying mixes of nodes", 0)
	b.Meter = stepsOnly{r.Meter}
	b.classify(ctx)
	best := b.search(ctx)

	out := &Mix{Pending: len(waiting), StillPending: best.left, Cost: rounded(b.cost(best)), Purchases: b.purchases(best)}
	placed := sets.KeySet(b.classOf).Delete(best.ids...)
	out.LowerBound = min(out.Cost, rounded(b.relax(b.demandOf(placed.UnsortedList(), nil, noPreference)).bound))
	b.pods = inQueueOrder
	out.PendingInQueueOrder = max(0, len(b.try(ctx, best).left)-len(best.left))
	out.AddGaps(r.gaps())
	return out, errors.Join(r.faults()...)
}

// stepsOnly keeps the task that a meter shows.
type stepsOnly struct{ Meter }

func (stepsOnly) Begin(string, int) {}

func rounded(cost float64) float64 { return math.Round(cost*1e6) / 1e6 }

func (b *buyer) cost(basket basket) (cost float64) {
	for _, p := range b.purchases(basket) {
		cost += p.Cost
	}
	return cost
}

func (b *buyer) purchases(basket basket) []Purchase {
	all := make([]Purchase, len(b.types))
	for _, s := range basket.slots() {
		p, t := &all[s.typeIndex], b.types[s.typeIndex]
		p.Count++
		p.Type, p.Cost = t.Name, rounded(float64(p.Count)*t.Price)
		if b.zonesMatter {
			if p.Zones == nil {
				p.Zones = map[string]int{}
			}
			p.Zones[cmp.Or(t.Labels[v1.LabelTopologyZone], b.zoneOf(s))]++
		}
	}
	return append([]Purchase(nil), slices.DeleteFunc(all, func(p Purchase) bool { return p.Count == 0 })...)
}

// search starts from each of the types that suit the pods best, and from the best blend. That is cheapest on paper,
// but only if each pod goes to the type that suits it, which a scheduler does not aim for.
func (b *buyer) search(ctx context.Context) basket {
	nothing := b.try(ctx, basket{counts: make([]int, len(b.types))})
	best := nothing
	for i, preferred := range b.preferences(nothing.ids) {
		if i > 1 && b.placed > mixEffort {
			break
		}
		next := b.trimZones(ctx, b.trim(ctx, b.grow(ctx, nothing, preferred)))
		best = b.betterOf(best, b.growInZones(ctx, next))
	}
	isLimited := func(t nodetypes.Type) bool { return t.Max < MaxNodes }
	if slices.ContainsFunc(b.types, isLimited) && (len(best.left) > 0 || b.placed <= mixEffort) {
		best = b.betterOf(best, b.growInZones(ctx, nothing)) // a type's few nodes may have been spent on the wrong zones
	}
	return best
}

func (b *buyer) betterOf(old, other basket) basket {
	if cmp.Or(len(other.left)-len(old.left), cmp.Compare(b.cost(other), b.cost(old))) < 0 {
		return other
	}
	return old
}

// grow buys for the pods that are left, until none is or more nodes do not help.
func (b *buyer) grow(ctx context.Context, have basket, preferred int) basket {
	const patientRounds = 4
	for round, times := 0, 1; len(have.left) > 0; round++ {
		counts, added := slices.Clone(have.counts), 0
		if round > 0 && !b.fillOne(have, preferred) {
			preferred = noPreference // the last few pods may need only a small node
		}
		for i, more := range b.cover(b.demandOf(have.ids, have.counts, preferred)) {
			counts[i] = min(counts[i]+times*more, b.types[i].Max, MaxNodes)
			added += counts[i] - have.counts[i]
		}
		if added == 0 {
			break
		}
		next := b.try(ctx, basket{counts: counts})
		hasHelped := len(next.left) < len(have.left)
		if !hasHelped && (times > 2*len(b.zones) || times > 1 && added > 2*len(b.zones)) {
			break
		}
		if hasHelped {
			have = next
		}
		if !hasHelped || round >= patientRounds {
			times *= 2
		}
	}
	return have
}

// trim takes away the nodes that the pods can do without, dearest first.
func (b *buyer) trim(ctx context.Context, have basket) basket {
	order := make([]int, len(b.types))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(b.types[j].Price, b.types[i].Price) })
	for _, i := range order {
		for step := 1; step > 0 && have.counts[i] > 0; {
			counts := slices.Clone(have.counts)
			counts[i] = max(0, counts[i]-step)
			next := b.try(ctx, basket{counts: counts})
			if len(next.left) <= len(have.left) {
				have, step = next, 2*step
			} else {
				step /= 4
			}
		}
	}
	return have
}

// try adds a basket's nodes, places the pods, and undoes both.
func (b *buyer) try(ctx context.Context, nodes basket) basket {
	defer b.inv.Begin().Rollback()
	r := b.newRun(b.inv)
	b.buy(ctx, r, nodes)
	r.schedule(ctx, b.pods)
	if r.waitForRelaxing() {
		r.settle(ctx)
	}
	b.placed += len(b.pods)
	out := basket{counts: nodes.counts, extra: nodes.extra, omitted: nodes.omitted}
	for _, pending := range r.pending {
		if p := b.inv.Current(algorithm.IDOf(pending.Pod)); b.classOf[p.PodID] != nil {
			out.left = append(out.left, Pending{Pod: p.String(), Message: pending.Message, About: About{Workload: workload.Of(p)}})
			out.ids = append(out.ids, p.PodID)
		}
	}
	return out
}

// buy adds nodes to the zones in turn, with their daemon pods. It returns the names of those of each type.
func (b *buyer) buy(ctx context.Context, r *run, nodes basket) (names [][]string) {
	names = make([][]string, len(b.types))
	for _, s := range nodes.slots() {
		first := len(r.out.AddedNodes)
		r.createNode(newNodeOf(b.types[s.typeIndex], fmt.Sprint("new-node.", s.serial+1), b.zoneOf(s)))
		names[s.typeIndex] = append(names[s.typeIndex], r.out.AddedNodes[first:]...)
	}
	r.addCopies(ctx, nil)
	return names
}

func newNodeOf(t nodetypes.Type, name, zone string) *v1.Node {
	usual := labels.Set{v1.LabelInstanceTypeStable: t.Name, v1.LabelOSStable: "linux", v1.LabelArchStable: "amd64"}
	if zone != "" {
		usual[v1.LabelTopologyZone] = zone
	}
	maps.Copy(usual, t.Labels)
	usual[v1.LabelHostname] = name
	return &v1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: usual},
		Spec:       v1.NodeSpec{Taints: slices.Clone(t.Taints)},
		Status: v1.NodeStatus{
			Capacity: t.Allocatable, Allocatable: t.Allocatable,
			Conditions: []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionTrue}},
		},
	}
}
