package diagnose

import (
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-scheduler/berth/algorithm"
)

// shrink lowers each request to what the node has free, if it has any.
func (g guesser) shrink(n *algorithm.Node) (changes []change) {
	for _, wanted := range g.pod.Requests {
		usage := n.Usage(wanted.Name)
		free := algorithm.Request{Name: wanted.Name, Amount: usage.Allocatable - usage.Requested}
		if wanted.Name == v1.ResourceMemory || wanted.Name == v1.ResourceEphemeralStorage {
			free.Amount -= free.Amount % (1 << 20)
		}
		if free.Amount <= 0 || free.Amount >= wanted.Amount {
			continue
		}
		share, text := 1-float64(free.Amount)/float64(wanted.Amount), fmt.Sprintf("lower the %s request", wanted.Name)
		lower := podChange(routine+share*notable, text, func(spec *v1.PodSpec) { lowerRequest(spec, free) })
		lower.text = fmt.Sprintf("%s from %s to %s", text, wanted.Quantity(), free.Quantity())
		changes = append(changes, lower)
	}
	return changes
}

// lowerRequest brings a pod's total down to an amount. The largest containers give way first.
func lowerRequest(spec *v1.PodSpec, to algorithm.Request) {
	name, room := to.Name, resource.MustParse(to.Quantity())
	room.Sub(spec.Overhead[name])
	limit := func(r *v1.ResourceRequirements, most resource.Quantity) {
		if most.Sign() < 0 {
			most = resource.Quantity{}
		}
		if amount := r.Requests[name]; amount.Cmp(most) > 0 {
			// Devices and huge pages must be requested at their limit.
			if r.Requests[name] = most; r.Limits != nil && (strings.Contains(string(name), "/") || strings.HasPrefix(string(name), v1.ResourceHugePagesPrefix)) {
				r.Limits[name] = most
			}
		}
	}
	if spec.Resources != nil {
		limit(spec.Resources, room.DeepCopy())
	}
	var together []*v1.ResourceRequirements
	beside := room.DeepCopy() // the sidecars that have started
	for i := range spec.InitContainers {
		c := &spec.InitContainers[i]
		if limit(&c.Resources, beside.DeepCopy()); c.RestartPolicy != nil {
			beside.Sub(c.Resources.Requests[name])
			together = append(together, &c.Resources)
		}
	}
	for i := range spec.Containers {
		together = append(together, &spec.Containers[i].Resources)
	}
	slices.SortStableFunc(together, func(a, b *v1.ResourceRequirements) int { return new(a.Requests[name]).Cmp(b.Requests[name]) })
	for _, r := range together {
		limit(r, room.DeepCopy())
		room.Sub(r.Requests[name])
	}
}
