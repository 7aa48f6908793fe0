package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/internal/planner/plan"
)

// Headline is the outcome in figures.
func (s *Simulation) Headline() string {
	parts := []string{fmt.Sprint(len(s.Placed), " placed"), fmt.Sprint(len(s.Pending), " pending")}
	if n := s.newlyPending(); n < len(s.Pending) {
		parts[1] += fmt.Sprintf(" (%d newly)", n)
	}
	add := func(n int, text string) {
		if n > 0 {
			parts = append(parts, fmt.Sprint(n, " ", text))
		}
	}
	add(len(s.Evicted)+len(s.Preempted), "evicted")
	add(len(s.Lost), "lost")
	add(len(s.Deleted), "deleted")
	if len(s.AddedNodes) > 0 {
		parts = append(parts, count(len(s.AddedNodes), "node")+" added")
	}
	return strings.Join(parts, ", ")
}

// grids tell what became of the pods. Unless they are wide, long ones take like pods together.
func (s *Simulation) grids(wide bool) []*grid {
	preempted := newGrid("Evicted to make room", "EVICTED", "FROM", "FOR")
	for _, p := range s.Preempted {
		preempted.add(p.Pod, p.Node, p.By)
	}
	lost := newGrid("Lost, for want of a controller", "LOST", "FROM", "WHY")
	for _, p := range s.Lost {
		lost.add(p.Pod, p.Node, "it has no controller")
	}
	budgets := newGrid("PodDisruptionBudgets that would block a drain", "BLOCKING BUDGET", "PODS", "WHY")
	for _, b := range s.BlockingBudgets {
		budgets.add(b.Budget, some(b.Pods), b.Why)
	}
	rollouts := newGrid("Rollouts", "ROLLOUT", "UPDATED", "OUTDATED", "OUTCOME")
	for _, r := range s.Rollouts {
		outcome := "completes"
		if r.Stalls {
			outcome = "stalls, since a new pod does not fit"
		} else if r.Waits {
			outcome = "completes, but has no room for its surge"
		}
		rollouts.add(r.Workload, r.Updated, r.Outdated, outcome)
	}
	return []*grid{s.placed(wide), pendingGrid(s.Pending, wide), preempted, lost, budgets, rollouts}
}

func (s *Simulation) placed(wide bool) *grid {
	if !wide && len(s.Placed) > rowsShown {
		return s.placedByWorkload()
	}
	g := newGrid("Placed", "POD", "NODE")
	if slices.ContainsFunc(s.Placed, func(p plan.Placed) bool { return p.From != "" }) {
		g.Head = append(g.Head, "WAS ON")
	}
	for _, p := range s.Placed {
		if p.Waived != nil {
			p.Node += " (in spite of " + strings.Join(p.Waived, ", ") + ")"
		}
		g.Rows = append(g.Rows, []string{p.Pod, p.Node, p.From}[:len(g.Head)])
	}
	return g
}

func (s *Simulation) placedByWorkload() *grid {
	g := newGrid("Placed", "WORKLOAD", "PLACED", "ON")
	workloadOf := func(p plan.Placed) string {
		namespace, _, _ := strings.Cut(p.Pod, "/")
		return cmp.Or(p.Workload, "no controller, in "+namespace)
	}
	workloads := groupBy(s.Placed, workloadOf)
	slices.SortStableFunc(workloads, largestFirst)
	for _, pods := range workloads {
		nodes := groupBy(pods, func(p plan.Placed) string { return p.Node })
		slices.SortStableFunc(nodes, largestFirst)
		g.add(workloadOf(pods[0]), len(pods), some(each(nodes, func(on []plan.Placed) string { return fmt.Sprintf("%s (%d)", on[0].Node, len(on)) })))
	}
	return g
}

func pendingGrid(pending []plan.Pending, wide bool) *grid {
	g := newGrid("Pending", "PENDING", "WHY")
	someAreNew := slices.ContainsFunc(pending, func(p plan.Pending) bool { return p.New })
	groups := groupBy(pending, func(p plan.Pending) plan.Pending {
		if p.From = ""; !wide && (p.Workload != "" || len(pending) > rowsShown) {
			p.Pod = ""
		}
		return p
	})
	for _, alike := range groups {
		name := alike[0].Pod
		if len(alike) > 1 {
			name += fmt.Sprintf(" and %d like it", len(alike)-1)
		}
		if someAreNew && !alike[0].New {
			name += " (as before)"
		}
		g.add(name, alike[0].Message)
	}
	return g
}

func (s *Simulation) usage() *grid {
	g := newGrid("", "REQUESTED", "BEFORE", "AFTER")
	for _, u := range s.Usage {
		g.add(u.Resource, u.Before, u.After)
	}
	return g
}

// outlook is what --survive and --compare add.
func (s *Simulation) outlook(wide bool) []*grid {
	losses := newGrid("Losing each in turn", "WITHOUT", "NODES", "EVICTED", "LOST", "PENDING", "SUCH AS")
	for _, loss := range slices.SortedStableFunc(slices.Values(s.Survive), func(a, b plan.Loss) int { return len(b.Pending) - len(a.Pending) }) {
		example := ""
		if len(loss.Pending) > 0 {
			example = loss.Pending[0].Pod + ": " + loss.Pending[0].Message
		}
		losses.add(loss.Label+"="+loss.Value, loss.Nodes, loss.Evicted+len(loss.Preempted), len(loss.Lost), len(loss.Pending), example)
	}
	c := s.Compare
	if c == nil {
		return []*grid{losses}
	}
	scores := newGrid("Two Policies", "POLICY", "NODES IN USE", "PENDING", "EVICTED", "DOUBLED UP", "ZONE SKEW")
	for _, score := range []plan.Score{c.First, c.Second} {
		scores.add(score.Policy, score.NodesInUse, score.Pending, score.Preempted, score.DoubledUp, score.ZoneSkew)
	}
	differences := newGrid("Pods that fare differently", "POD", "FIRST POLICY", "SECOND POLICY")
	for _, d := range c.Differences {
		// That a pod has a node under one Policy only matters far more than which.
		if wide || len(c.Differences) <= rowsShown || d.First == "" || d.Second == "" {
			differences.add(d.Pod, cmp.Or(d.First, "no node"), cmp.Or(d.Second, "no node"))
		}
	}
	return []*grid{losses, scores, differences}
}
