package diagnose

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/engine/gang"
)

// A Gang says how many of a gang's pending pods have to fit together, and how many do.
type Gang struct {
	Name    string `json:"name"`
	Pending int    `json:"pending"`
	Needed  int    `json:"needed"`
	Fit     int    `json:"fit"`
}

func waitsInGang(pod *v1.Pod) bool {
	return gang.Of(pod) != nil && pod.Spec.NodeName == "" && pod.DeletionTimestamp == nil && len(pod.Spec.SchedulingGates) == 0
}

// membersWith returns the pending pods of a pod's gang, and its own index among them.
// A pod that a workload has yet to create comes with as many copies as its gang lacks.
func (e Explainer) membersWith(pod *v1.Pod) (pods []*v1.Pod, own int) {
	id := gang.IDOf(pod)
	pods = slices.DeleteFunc(e.Inventory.Pending(), func(other *v1.Pod) bool { return gang.IDOf(other) != id || !waitsInGang(other) })
	own = slices.IndexFunc(pods, func(other *v1.Pod) bool { return algorithm.IDOf(other) == algorithm.IDOf(pod) })
	if own >= 0 {
		return pods, own
	}
	own, pods = len(pods), append(pods, pod)
	state := e.Inventory.Cluster.Gang(id)
	for canBeCopied := len(pod.Spec.ResourceClaims) == 0; canBeCopied && len(pods) < min(state.Lacking(state.Placed), mostCopies); {
		fellow := pod.DeepCopy()
		fellow.Name, fellow.UID = fmt.Sprint(pod.Name, "-", len(pods)), ""
		pods = append(pods, fellow)
	}
	return pods, own
}

const mostCopies = 10_000

// gangOutcomes is [Explainer.outcome] for the pods of gangs. It judges each gang once.
type gangOutcomes map[algorithm.PodID]string

func (known gangOutcomes) of(ctx context.Context, e Explainer, pod *v1.Pod) string {
	if outcome, ok := known[algorithm.IDOf(pod)]; ok || !waitsInGang(pod) {
		return outcome
	}
	pods, _ := e.membersWith(pod)
	placement, err := e.Inventory.Cluster.PlaceGang(ctx, e.ProfileOf, pods, e.Seed)
	for i, member := range pods {
		known[algorithm.IDOf(member)] = fmt.Sprint(*gang.Of(member), err == nil && placement.Members[i].Node != "")
	}
	return known[algorithm.IDOf(pod)]
}

// judgeGang replaces what has been said of a pending pod by itself with what becomes of it in its gang.
func (e Explainer) judgeGang(ctx context.Context, pod *v1.Pod, out *Explanation) error {
	if !waitsInGang(pod) || out.RunsOn != "" {
		return nil
	}
	id := gang.IDOf(pod)
	pods, own := e.membersWith(pod)
	placement, err := e.Inventory.Cluster.PlaceGang(ctx, e.ProfileOf, pods, e.Seed)
	if err != nil {
		return err
	}
	out.Gang = &Gang{Name: id.String(), Pending: len(pods), Needed: placement.Needed, Fit: placement.Fit}
	fitsAlone := out.Node != ""
	out.Node, out.Preemption = placement.Members[own].Node, nil
	if out.Node != "" {
		out.Message = ""
		const note = "It is one of the gang %s, of whose %d pending pod(s) %d fit together."
		out.Notes = append(out.Notes, fmt.Sprintf(note, id, len(pods), placement.Fit))
		return nil
	}
	out.Message = placement.Members[own].Rejection.Message
	if fitsAlone {
		out.Notes = append(out.Notes, "By itself it would fit, on the nodes below.")
	}
	switch {
	case placement.Nominations == nil || placement.Nominations[own] == "":
	case placement.Preemption.Victims == nil:
		const note = "Its gang has waited for over %v, so room is kept for it on %s as newer pods end."
		out.Notes = append(out.Notes, fmt.Sprintf(note, engine.StarvationLimit, placement.Nominations[own]))
	default:
		out.Preemption = &Preemption{Node: placement.Nominations[own]}
		for _, victim := range placement.Preemption.Victims {
			out.Preemption.Victims = append(out.Preemption.Victims, victim.String())
		}
	}
	return nil
}
