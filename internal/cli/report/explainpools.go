package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/internal/planner/diagnose"
)

// pools has a row for the nodes of each pool in each zone. It has none where that would say no more than the nodes' names do.
func (e *explanation) pools() *table {
	const fewNodes = 10
	tab := newTable("Pools and zones", "POOL", "ZONE", "NODES", "FIT", "REFUSED BY")
	groups := groupBy(e.Nodes, func(n diagnose.Node) [2]string { return [2]string{n.Pool, n.Zone} })
	hasPools := slices.ContainsFunc(e.Nodes, func(n diagnose.Node) bool { return n.Pool != "" })
	if e.Only != "" || len(groups) < 2 || !hasPools && len(e.Nodes) <= fewNodes {
		return tab
	}
	slices.SortFunc(groups, func(a, b []diagnose.Node) int {
		return cmp.Or(cmp.Compare(a[0].Pool, b[0].Pool), cmp.Compare(a[0].Zone, b[0].Zone))
	})
	for _, nodes := range groups {
		fit := 0
		var reasons []string
		for _, node := range nodes {
			if node.Feasible {
				fit++
			}
			reasons = append(reasons, slices.Compact(each(node.Reasons, func(r diagnose.Reason) string { return r.Rule }))...)
		}
		byRule := groupBy(reasons, func(rule string) string { return rule })
		slices.SortStableFunc(byRule, largestFirst)
		counts := each(byRule, func(same []string) string { return fmt.Sprintf("%s (%d)", same[0], len(same)) })
		tab.add(cmp.Or(nodes[0].Pool, "<none>"), cmp.Or(nodes[0].Zone, "<none>"), len(nodes), fit, strings.Join(counts, ", "))
	}
	return tab
}
