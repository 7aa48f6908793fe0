package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/internal/planner/diagnose"
)

// daemonSet adds the methods that describe a [diagnose.DaemonSet] on a terminal or a page.
type daemonSet diagnose.DaemonSet

// Headline is the verdict, in a sentence.
func (d daemonSet) Headline() string {
	if d.Message != "" {
		return fmt.Sprintf("DaemonSet %s was not judged: %s.", d.DaemonSet, d.Message)
	}
	belongs, runs := 0, 0
	for _, n := range d.Nodes {
		if n.Start {
			belongs++
		}
		if n.Running {
			runs++
		}
	}
	return fmt.Sprintf("DaemonSet %s belongs on %d of %s, and is on %d.", d.DaemonSet, belongs, count(len(d.Nodes), "node"), runs)
}

// describeNode returns a node's state and the reason for it. They name pods and amounts only if details is set.
func describeNode(n diagnose.DaemonNode, details bool) (state, why string) {
	reasons := each(n.Reasons, func(r diagnose.Reason) string {
		if details && r.Detail != "" {
			return r.Reason + ": " + r.Detail
		}
		return r.Reason
	})
	why = cmp.Or(strings.Join(reasons, "; "), n.Why)
	switch {
	case n.Delete != nil && details:
		return "has a pod to delete", strings.Join(each(n.Delete, func(d diagnose.Deletion) string { return d.Pod + ": " + d.Why }), "; ")
	case n.Delete != nil:
		return "has a pod to delete", n.Delete[0].Why
	case n.Victims != nil && details:
		return "must make room for its pod", "it would evict " + listSome(n.Victims)
	case n.Victims != nil:
		return "must make room for its pod", why
	case n.Create && n.Reasons != nil:
		return "is due a pod that would not fit", why
	case n.Create:
		return "is due a pod", cmp.Or(why, "the controller has yet to create it")
	case n.Pending:
		return "has a pending pod", cmp.Or(why, "it fits, and has yet to be bound")
	case n.Running && !n.Start:
		return "keeps its pod, but would get no new one", why
	case n.Running:
		return "has its pod", why
	case n.Start:
		return "is due a pod", "the last one has yet to go"
	}
	return "gets no pod", why
}

func (d daemonSet) table(wide bool) *table {
	if wide {
		tab := newTable("", "NODE", "STATE", "PODS", "WHY")
		for _, n := range d.Nodes {
			state, why := describeNode(n, true)
			tab.add(n.Name, state, strings.Join(n.Pods, ", "), why)
		}
		return tab
	}
	tab := newTable("Nodes", "NODES", "STATE", "WHICH", "WHY")
	groups := groupBy(d.Nodes, func(n diagnose.DaemonNode) [2]string {
		state, why := describeNode(n, false)
		return [2]string{state, why}
	})
	slices.SortStableFunc(groups, largestFirst)
	for _, nodes := range groups {
		state, why := describeNode(nodes[0], true)
		if _, general := describeNode(nodes[0], false); len(nodes) > 1 && why != general {
			why = "on " + nodes[0].Name + ", " + why
		}
		tab.add(len(nodes), state, listSome(each(nodes, func(n diagnose.DaemonNode) string { return n.Name })), why)
	}
	return tab
}
