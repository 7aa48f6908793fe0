package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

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
	if s.Relaxed.Pods > 0 {
		parts[0] += fmt.Sprintf(" (%s)", describeRelaxed(s.Relaxed))
	}
	add(len(s.Evicted)+len(s.Preempted), "evicted")
	add(len(s.Lost), "lost")
	add(len(s.Deleted), "deleted")
	add(len(s.Stuck), "stuck")
	if u := s.Upgrade; u != nil {
		parts = append(parts, fmt.Sprintf("%d of %s replaced", u.Replaced, count(u.Nodes, "node")))
	}
	if len(s.AddedNodes) > 0 {
		parts = append(parts, count(len(s.AddedNodes), "node")+" added")
	}
	return strings.Join(parts, ", ")
}

func describeRelaxed(r plan.Relaxed) string {
	text := fmt.Sprint(r.Pods, " only once a rule has relaxed")
	if wait := time.Duration(r.Seconds) * time.Second; wait > 0 {
		text += fmt.Sprint(", after waiting ", wait)
	}
	return text
}

// tables say what became of the pods. Unless wide is set, long tables group similar pods.
func (s *Simulation) tables(wide bool) []*table {
	preempted := newTable("Evicted to make room", "EVICTED", "FROM", "FOR")
	for _, p := range s.Preempted {
		preempted.add(p.Pod, p.Node, p.By)
	}
	lost := newTable("Lost, since no controller will recreate them", "LOST", "FROM", "WHY")
	for _, p := range s.Lost {
		lost.add(p.Pod, p.Node, "it has no controller")
	}
	budgets := newTable("PodDisruptionBudgets that would block a drain", "BLOCKING BUDGET", "PODS", "WHY")
	for _, b := range s.BlockingBudgets {
		budgets.add(b.Budget, listSome(b.Pods), b.Why)
	}
	rollouts := newTable("Rollouts", "ROLLOUT", "UPDATED", "OUTDATED", "OUTCOME")
	for _, r := range s.Rollouts {
		outcome := "completes"
		if r.Stalls {
			outcome = "stalls, since " + r.Why
		} else if r.Waits {
			outcome = "completes, but new pods fit only after old ones have gone"
		}
		rollouts.add(r.Workload, r.Updated, r.Outdated, outcome)
	}
	return []*table{s.placed(wide), pendingTable(s.Pending, wide), s.notRunning(), preempted, lost, s.emptyDirs(), budgets, rollouts}
}

// notRunning lists what would not run, for other reasons than finding no node.
func (s *Simulation) notRunning() *table {
	tab := newTable("Refused, stuck or failed", "NOT RUNNING", "STATE", "WHY")
	for _, r := range s.Refused {
		tab.add(r.What(), "refused", r.Why)
	}
	for _, p := range s.Stuck {
		tab.add(p.Pod, "stuck", p.Why)
	}
	for _, j := range s.FailedJobs {
		tab.add("Job "+j.Job, "failed", j.Why)
	}
	return tab
}

func (s *Simulation) emptyDirs() *table {
	tab := newTable("Pods that lose their emptyDir data", "LOSES EMPTYDIR DATA", "VOLUMES")
	add := func(pod string, volumes []string) {
		if len(volumes) > 0 {
			tab.add(pod, listSome(volumes))
		}
	}
	for _, p := range s.Evicted {
		add(p.Pod, p.EmptyDirs)
	}
	for _, p := range s.Preempted {
		add(p.Pod, p.EmptyDirs)
	}
	return tab
}

func (s *Simulation) placed(wide bool) *table {
	if !wide && len(s.Placed) > rowsShown {
		return s.placedByWorkload()
	}
	tab := newTable("Placed", "POD", "NODE")
	if slices.ContainsFunc(s.Placed, func(p plan.Placed) bool { return p.From != "" }) {
		tab.Head = append(tab.Head, "WAS ON")
	}
	for _, p := range s.Placed {
		if p.Waived != nil {
			p.Node += " (in spite of " + strings.Join(p.Waived, ", ") + ")"
		}
		tab.Rows = append(tab.Rows, []string{p.Pod, p.Node, p.From}[:len(tab.Head)])
	}
	return tab
}

func (s *Simulation) placedByWorkload() *table {
	tab := newTable("Placed", "WORKLOAD", "PLACED", "ON")
	workloadOf := func(p plan.Placed) string {
		namespace, _, _ := strings.Cut(p.Pod, "/")
		return cmp.Or(p.Workload, "no controller, in "+namespace)
	}
	workloads := groupBy(s.Placed, workloadOf)
	slices.SortStableFunc(workloads, largestFirst)
	for _, pods := range workloads {
		nodes := groupBy(pods, func(p plan.Placed) string { return p.Node })
		slices.SortStableFunc(nodes, largestFirst)
		counts := each(nodes, func(on []plan.Placed) string { return fmt.Sprintf("%s (%d)", on[0].Node, len(on)) })
		tab.add(workloadOf(pods[0]), len(pods), listSome(counts))
	}
	return tab
}

func pendingTable(pending []plan.Pending, wide bool) *table {
	tab := newTable("Pending", "PENDING", "WHY")
	someAreNew := slices.ContainsFunc(pending, func(p plan.Pending) bool { return p.New })
	groups := groupBy(pending, func(p plan.Pending) plan.Pending {
		p.From = ""
		if !wide && (p.Workload != "" || len(pending) > rowsShown) {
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
		tab.add(name, alike[0].Message)
	}
	return tab
}

func (s *Simulation) usage() *table {
	tab := newTable("", "REQUESTED", "BEFORE", "AFTER")
	for _, u := range s.Usage {
		tab.add(u.Resource, u.Before, u.After)
	}
	return tab
}

// whatIfTables returns the tables that --survive and --compare add.
func (s *Simulation) whatIfTables(wide bool) []*table {
	losses := newTable("Losing each in turn", "WITHOUT", "NODES", "EVICTED", "LOST", "PENDING", "STUCK", "SUCH AS")
	worstFirst := func(a, b plan.Loss) int { return len(b.Pending) + len(b.Stuck) - len(a.Pending) - len(a.Stuck) }
	for _, loss := range slices.SortedStableFunc(slices.Values(s.Survive), worstFirst) {
		example := ""
		if problems := harmOf(loss); len(problems) > 0 {
			example = problems[0]
		} else if loss.Relaxed.Pods > 0 {
			example = "all are placed, but " + describeRelaxed(loss.Relaxed)
		}
		evicted := loss.Evicted + len(loss.Preempted)
		losses.add(loss.Label+"="+loss.Value, loss.Nodes, evicted, len(loss.Lost), len(loss.Pending), len(loss.Stuck), example)
	}
	c := s.Compare
	if c == nil {
		return []*table{losses}
	}
	scores := newTable("Two Policies", "POLICY", "NODES IN USE", "PENDING", "EVICTED", "DOUBLED UP", "ZONE SKEW")
	for _, score := range []plan.Score{c.First, c.Second} {
		scores.add(score.Policy, score.NodesInUse, score.Pending, score.Preempted, score.DoubledUp, score.ZoneSkew)
	}
	differences := newTable("Pods that fare differently", "POD", "FIRST POLICY", "SECOND POLICY")
	for _, d := range c.Differences {
		// In a long list, show only the pods that one Policy places and the other does not.
		if wide || len(c.Differences) <= rowsShown || d.First == "" || d.Second == "" {
			differences.add(d.Pod, cmp.Or(d.First, "no node"), cmp.Or(d.Second, "no node"))
		}
	}
	return []*table{losses, scores, differences}
}
