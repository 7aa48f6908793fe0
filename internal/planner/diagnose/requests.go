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
			free.Amount -= free.Amount % mebibyte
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

// lowerRequest brings a pod's total down to an amount. The containers that run together give way in proportion.
func lowerRequest(spec *v1.PodSpec, to algorithm.Request) {
	amountIn := func(list v1.ResourceList) int64 {
		if to.Name == v1.ResourceCPU {
			return list.Cpu().MilliValue()
		}
		return new(list[to.Name]).Value()
	}
	limit := func(r *v1.ResourceRequirements, most int64) {
		if most = max(1, most); amountIn(r.Requests) > most { // overhead or sidecars may have left no room at all
			r.Requests[to.Name] = resource.MustParse(algorithm.Request{Name: to.Name, Amount: most}.Quantity())
			// Devices and huge pages must be requested at their limit.
			if r.Limits != nil && (strings.Contains(string(to.Name), "/") || strings.HasPrefix(string(to.Name), v1.ResourceHugePagesPrefix)) {
				r.Limits[to.Name] = r.Requests[to.Name]
			}
		}
	}
	room, total := to.Amount-amountIn(spec.Overhead), int64(0)
	if spec.Resources != nil {
		limit(spec.Resources, room)
	}
	var together []*v1.ResourceRequirements
	for i, c := range slices.Concat(spec.InitContainers, spec.Containers) {
		if isRegular := i >= len(spec.InitContainers); isRegular || c.RestartPolicy != nil {
			together, total = append(together, &c.Resources), total+amountIn(c.Resources.Requests) // its maps are the pod's
		}
	}
	left := room
	for i, r := range together {
		share := int64(float64(amountIn(r.Requests)) * min(1, float64(room)/float64(max(1, total))))
		if i == len(together)-1 {
			share = left
		} else if share > mebibyte && to.Name != v1.ResourceCPU {
			share -= share % mebibyte
		}
		limit(r, share)
		left -= amountIn(r.Requests)
	}
	for i, c := range spec.InitContainers { // each runs beside the sidecars before it
		if limit(&spec.InitContainers[i].Resources, room); c.RestartPolicy != nil {
			room -= amountIn(c.Resources.Requests)
		}
	}
}

const mebibyte = 1 << 20
