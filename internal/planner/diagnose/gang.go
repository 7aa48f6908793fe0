package diagnose

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine/gang"
)

// A Gang says how many of a gang's pending pods have to fit together, and how many do.
type Gang struct {
	Name    string `json:"name"`
	Pending int    `json:"pending"`
	Needed  int    `json:"needed"`
	Fit     int    `json:"fit"`
}

// judgeGang replaces what has been said of a pending pod by itself with what becomes of it in its gang.
func (e Explainer) judgeGang(ctx context.Context, pod *v1.Pod, out *Explanation) error {
	id := gang.IDOf(pod)
	if id == (gang.ID{}) || out.RunsOn != "" || len(pod.Spec.SchedulingGates) > 0 {
		return nil
	}
	pods := slices.DeleteFunc(e.Inventory.Pending(), func(other *v1.Pod) bool {
		return gang.IDOf(other) != id || other.DeletionTimestamp != nil || len(other.Spec.SchedulingGates) > 0
	})
	own := slices.IndexFunc(pods, func(other *v1.Pod) bool { return algorithm.IDOf(other) == algorithm.IDOf(pod) })
	if own < 0 { // it stands for one that a workload would create
		own, pods = len(pods), append(pods, pod)
	}
	placement, err := e.Inventory.Cluster.PlaceGang(ctx, e.ProfileOf, pods, e.Seed)
	if err != nil {
		return err
	}
	out.Gang = &Gang{Name: id.String(), Pending: len(pods), Needed: placement.Needed, Fit: placement.Fit}
	fitsAlone := out.Node != ""
	out.Node, out.Preemption = placement.Members[own].Node, nil
	if out.Node != "" {
		out.Message = ""
		out.Notes = append(out.Notes, fmt.Sprintf("It is one of the gang %s, of whose %d pending pod(s) %d fit together.", id, len(pods), placement.Fit))
		return nil
	}
	out.Message = placement.Members[own].Rejection.Message
	if fitsAlone {
		out.Notes = append(out.Notes, "By itself it would fit, on the nodes below.")
	}
	switch {
	case placement.Nominations == nil || placement.Nominations[own] == "":
	case placement.Preemption.Victims == nil:
		out.Notes = append(out.Notes, "Its gang has waited for long, so room is kept for it on "+placement.Nominations[own]+" as newer pods end.")
	default:
		out.Preemption = &Preemption{Node: placement.Nominations[own]}
		for _, victim := range placement.Preemption.Victims {
			out.Preemption.Victims = append(out.Preemption.Victims, victim.String())
		}
	}
	return nil
}
