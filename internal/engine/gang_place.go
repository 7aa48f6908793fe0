package engine

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/internal/engine/gang"
)

// GangRule is the name that a gang's own refusals are counted under.
const GangRule = "PodGroup"

// A GangPlacement is the outcome of judging the pending pods of a gang together.
type GangPlacement struct {
	// Members has a Node or a Rejection for each pod. Either enough have a Node, or none has.
	Members []Placement
	// Needed is how many of the pods had to fit, and Fit how many did.
	Needed, Fit int
	// Rejection is set if the gang was not placed. LacksPods says that this is because some have yet to be created.
	Rejection *Rejection
	LacksPods bool

	// Nominations, unless it is nil, has for each pod the node on which room is to be kept for it, or "".
	Nominations []string
	// Preemption has the victims that must go for that, if any, or says to wait. It names no Node.
	Preemption Preemption
}

// PlaceGang chooses nodes for the pods, which must all be in one PodGroup, and changes nothing. It places them one after
// another in a transaction, so each sees those before it. If too few fit, it looks for victims, or for room to wait for.
func (c *Cluster) PlaceGang(ctx context.Context, profileOf func(*v1.Pod) *Profile, pods []*v1.Pod, seed uint64) (GangPlacement, error) {
	c.mu.Lock()
	out, isRefused := c.refuseGang(pods)
	c.mu.Unlock()
	if isRefused {
		return out, nil
	}
	inputs := inputsOf(profileOf, pods)
	for i := range inputs {
		var err error
		inputs[i].replies, err = c.callExtenders(ctx, inputs[i].profile, inputs[i].pod)
		if err != nil {
			return GangPlacement{}, err
		}
	}
	err := c.judge(ctx, func(v *View) {
		out, isRefused = c.refuseGang(pods) // the gang may have changed meanwhile
		if !isRefused {
			out = v.newGangSearch(ctx, inputs, seed).decide(ctx)
		}
	})
	if err != nil {
		return GangPlacement{}, err
	}
	return out, nil
}

func inputsOf(profileOf func(*v1.Pod) *Profile, pods []*v1.Pod) (inputs []attemptInput) {
	for _, pod := range pods {
		inputs = append(inputs, attemptInput{profile: profileOf(pod), pod: NewPod(pod)})
	}
	return inputs
}

func withPods(present gang.Census, pods ...*v1.Pod) gang.Census {
	all := maps.Clone(present)
	for _, pod := range pods {
		all[gang.Of(pod).Task]++
	}
	return all
}

// refuseGang finds the reasons to reject a gang that need no look at the nodes. Once some of
// its pods have nodes, missing pods are no such reason: they may have finished, and would never come.
func (c *Cluster) refuseGang(pods []*v1.Pod) (out GangPlacement, isRefused bool) {
	state := c.gang(gang.IDOf(pods[0]))
	present := withPods(state.Placed, pods...)
	missing := state.Lacking(present)
	// The caller leaves out pods that are gated or backing off, and succeeded pods must not stand in for those.
	hasAllPending := len(pods) >= c.pendingInGangs.total(state.ID)
	var cause, detail string
	var until time.Time
	switch {
	case state.Group == nil:
		cause = fmt.Sprintf("waiting for the PodGroup %s of %s, which does not exist", state.ID, state.Dialect)
	case state.Unsupported != "":
		cause = fmt.Sprintf("berth lacks %s, which the PodGroup %s asks for", state.Unsupported, state.ID)
	case missing == 0 || len(state.Placed) > 0:
		return out, false
	case hasAllPending && state.HaveOthersSucceeded(present, pods):
		until = lastCreated(pods).Add(LastPodsWait)
		if !until.After(c.clock.Now()) {
			return out, false
		}
		cause = fmt.Sprintf("waiting for %v in case the gang %s gets more pods, although its others have succeeded", LastPodsWait, state.ID)
	default:
		cause = fmt.Sprint("waiting for more pods of the gang ", state.ID)
		detail = fmt.Sprintf(": it has %d, and needs %d more", len(pods), missing)
		out.LacksPods = true
	}
	out.Needed = state.Lacking(state.Placed)
	out.reject(len(pods), &Rejection{
		Message: cause + detail, Causes: []Cause{{Rule: GangRule, Text: cause}}, Until: until, Held: !until.IsZero(),
		Unresolvable: true, Undecided: state.Unsupported != "",
	})
	return out, true
}

// lastCreated returns when the newest of the pods was created, or the zero time if that is not known.
func lastCreated(pods []*v1.Pod) time.Time {
	newest := slices.MaxFunc(pods, func(a, b *v1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	return newest.CreationTimestamp.Time
}

func (out *GangPlacement) reject(pods int, r *Rejection) {
	out.Rejection, out.Members = r, slices.Repeat([]Placement{{Rejection: r}}, pods)
}

// A gangSearch is one pass of judging a gang.
type gangSearch struct {
	GangState
	view *View
	seed uint64
	// members are in the order in which they are placed: those with the least room go first.
	members []*member
	classes []*memberClass
	// shortfall is how many pods the gang would lack even if all the members got a node. It is 0 unless
	// the gang has run already, and has pods that have ended and have not been replaced.
	shortfall int
	// needed is how many members must fit for any to be bound.
	needed int
	// waitingSince is when the last of the members was created, or the zero time if that is not known.
	waitingSince time.Time
}

// A member is one of a gang's pending pods.
type member struct {
	attemptInput
	index     int // among the pods given
	task      string
	class     *memberClass
	nominated *Node
}

func (v *View) newGangSearch(ctx context.Context, inputs []attemptInput, seed uint64) *gangSearch {
	c := v.cluster
	g := &gangSearch{GangState: c.gang(gang.IDOf(inputs[0].pod.Pod)), view: v, seed: seed}
	var pods []*v1.Pod
	for i, input := range inputs {
		m := &member{attemptInput: input, index: i, task: gang.Of(input.pod.Pod).Task, nominated: c.nominatedNode(input.pod)}
		c.clearNomination(IDOf(input.pod)) // or else the members would keep room from each other
		g.members = append(g.members, m)
		pods = append(pods, input.pod.Pod)
	}
	g.waitingSince = lastCreated(pods)
	g.shortfall = g.Lacking(withPods(g.Placed, pods...))
	g.needed = g.Lacking(g.Placed) - g.shortfall
	g.classify(ctx)
	return g
}

func (g *gangSearch) decide(ctx context.Context) GangPlacement {
	out := GangPlacement{Needed: g.needed}
	domains := g.domains()
	best := g.firstThatFits(ctx, domains)
	if g.view.isDiscarded() {
		return out
	}
	out.Fit = best.placed
	if best.isEnough() {
		out.Members = best.placements
		if best.placed == 0 {
			g.findRoomForOneMore(ctx, &out)
		}
		return out
	}
	rejection := *best.rejection
	rejection.Resets = nil
	rejection.Message = g.describe(best)
	rejection.Until = Earliest(rejection.Until, g.starvesAt())
	out.reject(len(g.members), &rejection)
	if best.rejection.Resets != nil { // which only the pod that they are for is to write
		own := rejection
		own.Resets = best.rejection.Resets
		out.Members[best.stuck.index].Rejection = &own
	}
	switch {
	case rejection.Held || best.rejection.Resets != nil || g.awaitsVictims():
		out.Preemption.Wait = true
	case !rejection.Undecided:
		g.findRoomToWaitFor(ctx, domains, &out)
	}
	return out
}

// firstThatFits returns a trial that has placed enough pods, or else the one that has placed the most.
func (g *gangSearch) firstThatFits(ctx context.Context, domains []gangDomain) (best *gangTrial) {
	strategies := []strategy{byScore}
	if len(g.classes) > 1 { // pods that are all alike fit in any order
		strategies = append(strategies, tightly)
	}
	for i, d := range domains {
		if i > 0 && d.most < g.needed {
			break
		}
		for _, how := range strategies {
			t := g.try(ctx, d, how)
			if t.isEnough() || g.view.isDiscarded() {
				return t
			}
			if best == nil || t.placed > best.placed {
				best = t
			}
		}
	}
	return best
}

func (g *gangSearch) describe(t *gangTrial) string {
	needs := fmt.Sprintf("the gang %s needs %d pod(s) to fit together", g.ID, g.needed)
	if len(g.Placed) > 0 {
		needs = fmt.Sprintf("the gang %s is only partly bound, and needs %d more pod(s) to fit", g.ID, g.needed)
	}
	fit := fmt.Sprintf("there is room for %d", t.placed)
	if t.domain.name != "" {
		fit += fmt.Sprintf(" in %s=%s", g.TopologyKey, t.domain.name)
	}
	return fmt.Sprintf("%s, but %s. For %s, %s", needs, fit, t.stuck.pod.Name, t.rejection.Message)
}
