package extender

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"

	"github.com/berth-scheduler/berth/algorithm"
)

// Preempt keeps the candidates that the extender would accept. One without a
// preemptVerb is asked to filter them as they are, which never evicts in vain.
func (c *Client) Preempt(ctx context.Context, pod *v1.Pod, candidates []algorithm.Candidate) ([]algorithm.Candidate, error) {
	if c.config.PreemptVerb == "" {
		nodes := make([]*v1.Node, len(candidates))
		for i, candidate := range candidates {
			nodes[i] = candidate.Node
		}
		refusals, err := c.Filter(ctx, pod, nodes)
		return slices.DeleteFunc(slices.Clone(candidates), func(c algorithm.Candidate) bool {
			_, refused := refusals[c.Node.Name]
			return refused
		}), err
	}

	var kept []algorithm.Candidate
	args := c.preemption(pod, candidates)
	err := call(ctx, c.endpoint, "preempt", c.config.PreemptVerb, args, func(result extenderv1.ExtenderPreemptionResult) error {
		for _, candidate := range candidates {
			if chosen := result.NodeNameToMetaVictims[candidate.Node.Name]; chosen != nil {
				if err := amend(&candidate, chosen); err != nil {
					return err
				}
				kept = append(kept, candidate)
			}
		}
		return nil
	})
	return kept, err
}

func (c *Client) preemption(pod *v1.Pod, candidates []algorithm.Candidate) extenderv1.ExtenderPreemptionArgs {
	named, whole := map[string]*extenderv1.MetaVictims{}, map[string]*extenderv1.Victims{}
	for _, candidate := range candidates {
		byUID := &extenderv1.MetaVictims{NumPDBViolations: candidate.Violations}
		byPod := &extenderv1.Victims{NumPDBViolations: candidate.Violations}
		for _, victim := range candidate.Victims {
			byUID.Pods = append(byUID.Pods, &extenderv1.MetaPod{UID: string(victim.UID)})
			byPod.Pods = append(byPod.Pods, minimalPod(victim))
		}
		named[candidate.Node.Name], whole[candidate.Node.Name] = byUID, byPod
	}
	if c.config.NodeCacheCapable {
		return extenderv1.ExtenderPreemptionArgs{Pod: pod, NodeNameToMetaVictims: named}
	}
	return extenderv1.ExtenderPreemptionArgs{Pod: pod, NodeNameToVictims: whole}
}

// minimalPod makes a pod of the little that berth keeps of one, with all its requests in one container.
func minimalPod(p algorithm.AssignedPod) *v1.Pod {
	amounts := v1.ResourceList{}
	for _, r := range p.Requests {
		if r.Name == v1.ResourceCPU {
			amounts[r.Name] = *resource.NewMilliQuantity(r.Amount, resource.DecimalSI)
		} else if r.Name != v1.ResourcePods {
			amounts[r.Name] = *resource.NewQuantity(r.Amount, resource.DecimalSI)
		}
	}
	return &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: p.Namespace, Name: p.Name, UID: p.UID, Labels: p.Labels},
		Spec: v1.PodSpec{
			NodeName: p.NodeName, Priority: &p.Priority, Volumes: p.Volumes,
			Containers: []v1.Container{{Name: "all", Resources: v1.ResourceRequirements{Requests: amounts}}},
		},
	}
}

// amend gives a candidate the victims that an extender chose.
func amend(candidate *algorithm.Candidate, chosen *extenderv1.MetaVictims) error {
	spared := slices.Concat(candidate.Victims, candidate.Spared)
	var victims []algorithm.AssignedPod
	for _, meta := range chosen.Pods {
		i := slices.IndexFunc(spared, func(p algorithm.AssignedPod) bool { return meta != nil && string(p.UID) == meta.UID })
		if i < 0 {
			return fmt.Errorf("it chose a victim that is not on the node %s", candidate.Node.Name)
		}
		victims = append(victims, spared[i])
		spared = slices.Delete(spared, i, i+1)
	}
	candidate.Victims, candidate.Spared, candidate.Violations = victims, spared, chosen.NumPDBViolations
	return nil
}
