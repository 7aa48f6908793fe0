package engine

import (
	"cmp"
	"context"
	"math"
	"slices"
)

// A memberClass is the members of a gang that have the same room on each node, as far as that can be told in advance.
type memberClass struct {
	members  []*member
	key      []cacheKey
	eligible NodeSet // the nodes that pass the filters which no pod could change the result of
	rooms    []func(*Node) int64
	total    int64 // the room on all nodes, if that is needed
}

// classify puts the members into classes, and those of the class with the least room first.
func (g *gangSearch) classify(ctx context.Context) {
	v := g.view
	for _, m := range g.members {
		mark := v.cluster.scratch.mark()
		v.stepBudget.locked = 0 // each member may do as much under the lock as a single pod
		filters := slices.DeleteFunc(v.prepare(ctx, m.profile, m.pod, everyRule), func(f preparedFilter) bool {
			return f.Everywhere != nil || f.Room == nil && (f.Reads.scope != nodeObject || f.Reads.objects)
		})
		var key []cacheKey
		for _, f := range filters {
			key = append(key, cacheKeyOf(f.rule, f.Reads, bitResults))
		}
		i := slices.IndexFunc(g.classes, func(class *memberClass) bool { return slices.Equal(class.key, key) })
		if i < 0 {
			i, g.classes = len(g.classes), append(g.classes, v.newMemberClass(key, filters))
		}
		m.class, g.classes[i].members = g.classes[i], append(g.classes[i].members, m)
		v.cluster.scratch.rewind(mark)
	}
	if len(g.classes) == 1 {
		return
	}
	for _, class := range g.classes {
		class.total = v.roomIn(class, v.All(), nil)
	}
	slices.SortStableFunc(g.classes, func(a, b *memberClass) int { return cmp.Compare(a.total, b.total) })
	g.members = nil
	for _, class := range g.classes {
		g.members = append(g.members, class.members...)
	}
}

func (v *View) newMemberClass(key []cacheKey, filters []preparedFilter) *memberClass {
	class := &memberClass{key: key, eligible: v.All()}
	for _, f := range filters {
		v.rule = f.rule
		if f.Room != nil {
			class.rooms = append(class.rooms, f.Room)
		} else {
			class.eligible = v.passing(f.rule, f.Reads, f.Check, class.eligible)
		}
	}
	return class
}

func (class *memberClass) roomOn(n *Node) int64 {
	room := int64(math.MaxInt32)
	for _, roomOn := range class.rooms {
		if room > 0 {
			room = min(room, roomOn(n))
		}
	}
	return room
}

// roomIn returns the most pods of a class that could fit on some nodes. If without is set, the pods that it picks do not count.
func (v *View) roomIn(class *memberClass, nodes NodeSet, without func(*AssignedPod) bool) (room int64) {
	c := v.cluster
	defer c.scratch.rewind(c.scratch.mark())
	for _, slot := range c.scratch.list(nodes.And(class.eligible)) {
		n, start := &c.nodes[slot], c.begin()
		for i := len(n.pods) - 1; i >= 0 && without != nil; i-- {
			if without(n.pods[i]) {
				c.removeLocally(n.pods[i], slot)
			}
		}
		room += class.roomOn(n)
		c.rollback(start)
	}
	return room
}

// A gangDomain is some nodes that a whole gang could be on, such as a rack.
type gangDomain struct {
	name  string // "" if the gang asks for none, or no node is in one
	nodes NodeSet
	// most is an upper bound on how many of the members would fit.
	most int
	// room is an upper bound on how many copies of the first member would. It says how tight the fit is.
	room int64
}

// mostIn returns an upper bound on how many of the members would fit on some nodes.
func (g *gangSearch) mostIn(nodes NodeSet, without func(*AssignedPod) bool) (most int, roomOfFirst int64) {
	for _, class := range slices.Backward(g.classes) { // so that the first comes last
		roomOfFirst = g.view.roomIn(class, nodes, without)
		most += int(min(roomOfFirst, int64(len(class.members))))
	}
	return most, roomOfFirst
}

// domains returns at least one. Those that may take the most members come first, and of those the one with the least room to spare.
func (g *gangSearch) domains() (domains []gangDomain) {
	c := g.view.cluster
	if g.TopologyKey == "" {
		return []gangDomain{{nodes: c.live, most: len(g.members)}}
	}
	p, taken := c.partition(ByLabel(g.TopologyKey)), g.domainsTaken()
	for name, number := range p.numbers {
		if taken == nil || slices.Contains(taken, name) {
			d := gangDomain{name: name, nodes: p.set(number)}
			d.most, d.room = g.mostIn(d.nodes, nil)
			domains = append(domains, d)
		}
	}
	if domains == nil {
		return []gangDomain{{}}
	}
	slices.SortFunc(domains, func(a, b gangDomain) int {
		return cmp.Or(b.most-a.most, cmp.Compare(a.room, b.room), cmp.Compare(a.name, b.name))
	})
	return domains
}

// domainsTaken returns the domain of each of the gang's pods that has one.
func (g *gangSearch) domainsTaken() (names []string) {
	c := g.view.cluster
	for _, p := range c.gangs[g.ID] {
		if n := c.node(p.NodeName); n != nil && !p.Terminating {
			names = append(names, n.Labels[g.TopologyKey])
		}
	}
	return names
}
