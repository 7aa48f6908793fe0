// Package admission does to objects written by hand what a cluster would have: the API
// server's defaults, its admission plugins, and the first steps of its controllers.
//
// Start at [Loader] for the objects that make up a cluster, and at [Create] for new ones.
package admission

import (
	v1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/model/defaults"
)

// maxHeld bounds the memory of the bound pods that wait for what may come later in the input.
const maxHeld = 2000

// A Loader fills an inventory from objects that come in any order. Those that have
// been through a server stay as they are.
type Loader struct {
	inv *inventory.Inventory
	// These are in the inventory already, and are admitted at the end.
	claims []*v1.PersistentVolumeClaim
	pods   []*v1.Pod
	latest map[types.NamespacedName]*v1.Pod

	bound int // of the pods written by hand
}

// NewLoader returns one that must be closed.
func NewLoader(inv *inventory.Inventory) *Loader {
	return &Loader{inv: inv, latest: map[types.NamespacedName]*v1.Pod{}}
}

// Add takes the object over. Of two with one name, the later stands.
func (in *Loader) Add(obj kinds.Object) {
	handWritten := kinds.HandWritten(obj)
	defaults.Set(obj)
	obj.SetManagedFields(nil)
	obj.SetResourceVersion("") // a file may have been edited since
	switch obj := obj.(type) {
	case *v1.Pod:
		dropEnvironment(obj)
		in.hold(obj, handWritten)
	case *v1.Node:
		if handWritten {
			taintByConditions(obj)
		}
	case *v1.PersistentVolumeClaim:
		if handWritten {
			in.claims = append(in.claims, obj)
		}
	case *v1.LimitRange, *schedulingv1.PriorityClass, *nodev1.RuntimeClass:
		if in.bound > maxHeld {
			in.inv.AddDecisiveGap("a %s comes after more than %d bound pods that were written by hand, and is not applied to them all; put it first", kinds.Of(obj), maxHeld)
		}
	}
	in.inv.Set(obj)
}

// dropEnvironment leaves a bound pod the same whatever its source, since files are read without that.
func dropEnvironment(pod *v1.Pod) {
	for _, containers := range [...][]v1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := 0; i < len(containers) && pod.Spec.NodeName != ""; i++ {
			containers[i].Env = nil
		}
	}
}

func (in *Loader) hold(pod *v1.Pod, handWritten bool) {
	name := types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}
	if delete(in.latest, name); !handWritten {
		return
	}
	if pod.Spec.NodeName != "" {
		if in.bound++; in.bound > maxHeld {
			admitPod(in.inv, pod)
			return
		}
	}
	in.pods, in.latest[name] = append(in.pods, pod), pod
}

// Close admits what was held back.
func (in *Loader) Close(coverage inventory.Coverage) {
	in.inv.SetCoverage(coverage)
	for _, claim := range in.claims {
		if inventory.Get[*v1.PersistentVolumeClaim](in.inv, claim.Namespace, claim.Name) == claim {
			claim = claim.DeepCopy()
			admitClaim(in.inv, claim)
			in.inv.Set(claim)
		}
	}
	for _, pod := range in.pods {
		if in.latest[types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}] == pod {
			admitPod(in.inv, pod) // nothing has read it yet, but for its labels
			ProvideClaims(in.inv, pod)
			in.inv.Set(pod)
		}
	}
	in.claims, in.pods, in.latest = nil, nil, nil
}

// Create adds a new object to a cluster, and takes the object over.
func Create(inv *inventory.Inventory, obj kinds.Object) {
	Admit(inv, obj)
	inv.Set(obj)
}

// Admit is [Create] without the adding. Any claims that a pod needs are added all the same.
func Admit(inv *inventory.Inventory, obj kinds.Object) {
	defaults.Set(obj)
	obj.SetUID(inv.NewUID())
	switch obj := obj.(type) {
	case *v1.Pod:
		admitPod(inv, obj)
		for _, refusal := range Refusals(inv, obj) {
			inv.AddDecisiveGap("a server would refuse the pods in %s with %s", obj.Namespace, refusal)
		}
		ProvideClaims(inv, obj)
	case *v1.Node:
		taintByConditions(obj)
	case *v1.PersistentVolumeClaim:
		admitClaim(inv, obj)
		bindAtOnce(inv, obj)
	}
}
