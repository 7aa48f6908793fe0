// Package admission processes hand-written objects as a cluster would. It applies the API
// server's defaults and admission plugins, and takes the first steps of the controllers.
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

// maxHeld limits how many hand-written bound pods have their admission put off until the end
// of the input, where a LimitRange or a class may still come. It bounds the memory that they take.
const maxHeld = 2000

// A Loader fills an inventory from objects that come in any order. It admits the hand-written
// ones. Objects that come from an API server have been admitted already.
type Loader struct {
	inv *inventory.Inventory
	// These are in the inventory already, and are admitted at the end.
	claims []*v1.PersistentVolumeClaim
	pods   []*v1.Pod
	latest map[types.NamespacedName]*v1.Pod

	bound int // counts the hand-written pods that have a node
}

// NewLoader returns a Loader for the inventory. Call [Loader.Close] after adding the last object.
func NewLoader(inv *inventory.Inventory) *Loader {
	return &Loader{inv: inv, latest: map[types.NamespacedName]*v1.Pod{}}
}

// Add takes ownership of the object. It replaces any earlier object with the same name.
func (l *Loader) Add(obj kinds.Object) {
	handWritten := kinds.HandWritten(obj)
	defaults.Set(obj)
	obj.SetManagedFields(nil)
	obj.SetResourceVersion("") // a file may have been edited since
	switch obj := obj.(type) {
	case *v1.Pod:
		dropEnvironment(obj)
		l.hold(obj, handWritten)
	case *v1.Node:
		if handWritten {
			taintByConditions(obj)
		}
	case *v1.PersistentVolumeClaim:
		if handWritten {
			l.claims = append(l.claims, obj)
		}
	case *v1.LimitRange, *schedulingv1.PriorityClass, *nodev1.RuntimeClass:
		if l.bound > maxHeld {
			const gap = "a %s comes after more than %d bound pods that were written by hand, and is not applied to them all; put it first"
			l.inv.AddDecisiveGap(gap, kinds.Of(obj), maxHeld)
		}
	}
	l.inv.Set(obj)
}

// dropEnvironment removes a bound pod's environment variables. The file reader skips them, so this makes all sources agree.
func dropEnvironment(pod *v1.Pod) {
	if pod.Spec.NodeName == "" {
		return
	}
	for _, containers := range [...][]v1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			containers[i].Env = nil
		}
	}
}

// hold puts off the admission of a hand-written pod until Close.
func (l *Loader) hold(pod *v1.Pod, handWritten bool) {
	name := types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}
	delete(l.latest, name)
	if !handWritten {
		return
	}
	if pod.Spec.NodeName != "" {
		l.bound++
		if l.bound > maxHeld {
			admitPod(l.inv, pod)
			return
		}
	}
	l.pods = append(l.pods, pod)
	l.latest[name] = pod
}

// Close records the coverage of the source, and admits the claims and pods that were held back.
func (l *Loader) Close(coverage inventory.Coverage) {
	l.inv.SetCoverage(coverage)
	for _, claim := range l.claims {
		if inventory.Get[*v1.PersistentVolumeClaim](l.inv, claim.Namespace, claim.Name) == claim {
			claim = claim.DeepCopy()
			admitClaim(l.inv, claim)
			l.inv.Set(claim)
		}
	}
	for _, pod := range l.pods {
		if l.latest[types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}] == pod {
			admitPod(l.inv, pod) // it can be modified in place, since only its labels have been read so far
			ProvideClaims(l.inv, pod)
			l.inv.Set(pod)
		}
	}
	l.claims, l.pods, l.latest = nil, nil, nil
}
