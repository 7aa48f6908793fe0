package diagnose

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/rules/load"
)

// audit adds what the predicates that are in audit mode would make of the feasible nodes.
func (e Explainer) audit(ctx context.Context, pod *v1.Pod, out *Explanation) error {
	profile := e.ProfileOf(pod)
	if len(profile.Audited) == 0 {
		return nil
	}
	feasible, refused := 0, map[string]int{}
	ofOwnNode := map[string]Reason{}
	own := cmp.Or(out.RunsOn, out.Node)
	for i := range out.Nodes {
		node := &out.Nodes[i]
		if !node.Feasible && node.Name != own {
			continue
		}
		refusals, err := e.Inventory.Cluster.Audit(ctx, profile, pod, node.Name)
		if err != nil {
			return err
		}
		node.Audited = reasonsOf(refusals)
		feasible++
		for _, reason := range node.Audited {
			refused[reason.Rule]++
			if node.Name == own {
				ofOwnNode[reason.Rule] = reason
			}
		}
	}
	for _, rule := range profile.Audited {
		if refused[rule.Name] > 0 {
			out.Notes = append(out.Notes, auditNote(rule.Name, refused[rule.Name], feasible, own, ofOwnNode[rule.Name]))
		}
	}
	return nil
}

func auditNote(rule string, refused, feasible int, node string, reason Reason) string {
	note := fmt.Sprintf("%s is in audit mode. If it were enforced, it would refuse %d of those %d node(s)", rule, refused, feasible)
	switch {
	case reason.Rule == "":
		return fmt.Sprintf("%s, but not %s.", note, node)
	case reason.Detail == "":
		return fmt.Sprintf("%s, including %s: %s.", note, node, reason.Reason)
	}
	return fmt.Sprintf("%s, including %s: %s (%s).", note, node, reason.Reason, reason.Detail)
}

// unmeasured returns a note if the pod's rules read measured use, and some nodes have no current figures.
func (e Explainer) unmeasured(pod *v1.Pod) []string {
	var nodes []string
	if slices.Contains(e.ProfileOf(pod).Kinds(), algorithm.NodeMetrics) {
		e.Inventory.Cluster.Inspect(func(v *algorithm.View) { nodes = load.Unmeasured(v) })
	}
	if len(nodes) == 0 {
		return nil
	}
	const note = "The metrics of %d node(s), such as %s, are missing or over 3 minutes old, so their requests stand in for their use."
	return []string{fmt.Sprintf(note, len(nodes), slices.Min(nodes))}
}
