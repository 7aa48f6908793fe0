package engine

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/internal/engine/gang"
)

// A strategy is how a trial chooses the node for each member.
type strategy int

const (
	// byScore chooses as for any pod.
	byScore strategy = iota
	// tightly takes the node with the least room. Members of different sizes may fit that way when spreading them does not.
	tightly
	// byEvicting is like byScore, and evicts pods for a member that fits nowhere.
	byEvicting
)

// A gangTrial is one try at placing a gang in one domain.
type gangTrial struct {
	search *gangSearch
	domain gangDomain
	how    strategy

	census     gang.Census
	placements []Placement // by the members' indexes
	placed     int
	// stuck is the first member that was needed and did not fit, and rejection says why.
	stuck     *member
	rejection *Rejection

	evictions  [][]*AssignedPod // the victims of each member that had any
	violations int64
}

func (t *gangTrial) isEnough() bool { return t.search.Lacking(t.census) <= t.search.shortfall }

// isNeeded reports whether a member has no node, and would bring the gang nearer to its minimum.
func (t *gangTrial) isNeeded(m *member) bool {
	before := t.search.Lacking(t.census)
	t.census[m.task]++
	after := t.search.Lacking(t.census)
	t.census[m.task]--
	return t.placements[m.index].Node == "" && after < before
}

// try places the members that are needed, and then as many of the others as fit. It leaves the cluster as it was.
func (g *gangSearch) try(ctx context.Context, d gangDomain, how strategy) *gangTrial {
	c := g.view.cluster
	defer c.rollback(c.begin())
	t := &gangTrial{search: g, domain: d, how: how, census: maps.Clone(g.Placed), placements: make([]Placement, len(g.members))}
	// A member may have an affinity to one that comes after it, so go round until a pass places nobody.
	for before := -1; before < t.placed && !t.isEnough(); {
		before, t.stuck = t.placed, nil
		t.placeNeeded(ctx)
	}
	switch {
	case g.view.isDiscarded():
	case !t.isEnough():
		t.rejection = t.whyNot(ctx, t.stuck)
	case how == byEvicting:
		t.spareVictims(ctx)
	default:
		t.placeOthers(ctx)
	}
	return t
}

func (t *gangTrial) placeNeeded(ctx context.Context) {
	var hopeless *memberClass // for which no victims were found
	for _, m := range t.search.members {
		if !t.isNeeded(m) || t.place(ctx, m) {
			continue
		}
		if t.how == byEvicting && m.class != hopeless && t.evictFor(ctx, m) && t.place(ctx, m) {
			continue
		}
		t.stuck, hopeless = cmp.Or(t.stuck, m), m.class
	}
}

func (t *gangTrial) placeOthers(ctx context.Context) {
	for _, m := range t.search.members {
		if t.placements[m.index].Node == "" && !t.place(ctx, m) {
			t.placements[m.index].Rejection = t.whyNot(ctx, m)
		}
	}
}

// place reports whether a member fits, and if so puts it on its node.
func (t *gangTrial) place(ctx context.Context, m *member) bool {
	v, c := t.search.view, t.search.view.cluster
	if v.isDiscarded() {
		return false
	}
	defer c.scratch.rewind(c.scratch.mark())
	v.stepBudget.locked = 0
	var filtered *filterResult
	if t.how == tightly {
		filtered = v.filterNodes(ctx, m.attemptInput, t.domain.nodes)
		filtered.feasible = v.tightestFor(m.class, filtered.feasible)
	} else {
		filtered = v.filterForPlacing(ctx, m.attemptInput, t.domain.nodes)
	}
	if v.isDiscarded() || filtered.feasible.isEmpty() {
		return false
	}
	placement := v.placementFrom(ctx, filtered, t.search.seed)
	if v.isDiscarded() {
		return false
	}
	c.setPod(newAssignedPod(m.pod.Pod, placement.Node))
	c.reserve(IDOf(m.pod), placement.Reserved)
	t.placements[m.index] = placement
	t.census[m.task]++
	t.placed++
	return true
}

// unplace undoes place.
func (t *gangTrial) unplace(m *member) {
	c := t.search.view.cluster
	c.deletePod(IDOf(m.pod))
	c.release(IDOf(m.pod), t.placements[m.index].Reserved)
	t.placements[m.index] = Placement{}
	t.census[m.task]--
	t.placed--
}

func (v *View) tightestFor(class *memberClass, among NodeSet) NodeSet {
	c := v.cluster
	if among.isEmpty() {
		return among
	}
	freeCPU := func(n *Node) int64 { return n.Usage(v1.ResourceCPU).Allocatable - n.Usage(v1.ResourceCPU).Requested }
	slot := slices.MinFunc(c.scratch.list(among), func(i, j int32) int {
		a, b := &c.nodes[i], &c.nodes[j]
		return cmp.Or(cmp.Compare(class.roomOn(a), class.roomOn(b)), cmp.Compare(freeCPU(a), freeCPU(b)), cmp.Compare(a.Name, b.Name))
	})
	return setOf(&c.nodes[slot])
}

// whyNot rejects a member that does not fit beside those that have been placed.
func (t *gangTrial) whyNot(ctx context.Context, m *member) *Rejection {
	v := t.search.view
	defer v.cluster.scratch.rewind(v.cluster.scratch.mark())
	filtered := v.filterNodes(ctx, m.attemptInput, t.domain.nodes)
	outside := Reason{Text: fmt.Sprintf("node(s) were not in that %s", t.search.TopologyKey), Unresolvable: true}
	if t.domain.name == "" {
		outside.Text = "node(s) had no label " + t.search.TopologyKey
	}
	elsewhere := Filter{Check: func(*Node) Verdict { return Refused }, Why: func(*Node, Verdict) []Reason { return []Reason{outside} }}
	return v.reject(append(filtered.filters, preparedFilter{Filter: elsewhere, rule: new(GangRule), refused: v.All().Minus(t.domain.nodes)}))
}
