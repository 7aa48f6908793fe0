package daemon

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine/requests"
)

// Headroom keeps room on each node for the daemon pods that belong there and have not arrived yet. It ignores a
// daemon pod that is too large for the node, and it never refuses daemon pods themselves.
type Headroom struct {
	// Ignored are extended resources that something else accounts for.
	Ignored []v1.ResourceName

	last atomic.Pointer[daemonList]
}

// A daemonList is the cluster's DaemonSets, sorted. It is immutable, so its address can be a cache key.
type daemonList []daemonSet

type daemonSet struct {
	set *Set
	pod *algorithm.Pod
}

// Describe implements [algorithm.Describer].
func (*Headroom) Describe() algorithm.Description {
	return algorithm.Description{
		Names:   []string{"DaemonSetHeadroom"},
		Summary: "nodes where the pod would take the room or host ports of daemon pods that have yet to arrive",
	}
}

// Watches implements [algorithm.Watcher].
func (*Headroom) Watches() []algorithm.Kind { return []algorithm.Kind{algorithm.DaemonSets} }

// listDaemons returns the same list as last time if no DaemonSet has changed.
func (h *Headroom) listDaemons(v *algorithm.View) *daemonList {
	sets := slices.SortedFunc(algorithm.List[*appsv1.DaemonSet](v), func(a, b *appsv1.DaemonSet) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	sets = slices.DeleteFunc(sets, func(ds *appsv1.DaemonSet) bool { return ds.DeletionTimestamp != nil })
	isSame := func(m daemonSet, ds *appsv1.DaemonSet) bool { return m.set.DaemonSet == ds }
	if last := h.last.Load(); last != nil && slices.EqualFunc(*last, sets, isSame) {
		return last
	}
	daemons := make(daemonList, len(sets))
	for i, ds := range sets {
		set := NewSet(ds)
		daemons[i] = daemonSet{set, algorithm.NewPod(set.pod)}
	}
	h.last.Store(&daemons)
	return &daemons
}

// Filter implements [algorithm.Predicate].
func (h *Headroom) Filter(_ context.Context, p *algorithm.Pod, v *algorithm.View) (algorithm.Filter, error) {
	daemons := h.listDaemons(v)
	owner := metav1.GetControllerOfNoCopy(p)
	isDaemonPod := owner != nil && owner.Kind == string(algorithm.DaemonSets)
	if len(*daemons) == 0 || isDaemonPod {
		return algorithm.Filter{}, nil
	}
	check := headroomCheck{ports: p.HostPorts, needs: h.counted(p)}
	for _, m := range *daemons {
		belongs := v.Select(algorithm.NodeObject(m.set), func(n *algorithm.Node) bool {
			tooLarge := func(r algorithm.Request) bool {
				return r.Amount > requests.Amount(r.Name, n.Status.Allocatable[r.Name])
			}
			return m.set.On(n.Node).Start && !slices.ContainsFunc(h.counted(m.pod), tooLarge)
		})
		check.daemons = append(check.daemons, expectedPod{m, belongs, v.Siblings(m.pod)})
	}
	type key struct {
		daemons *daemonList
		wants   string
	}
	return algorithm.Filter{
		Check: func(n *algorithm.Node) algorithm.Verdict { return algorithm.FitsIf(check.conflict(n) == "") },
		Why: func(n *algorithm.Node, _ algorithm.Verdict) []algorithm.Reason {
			return []algorithm.Reason{{Text: "node(s) had to keep room for daemon pods", Detail: check.conflict(n)}}
		},
		Reads: algorithm.NodeAndPods(key{daemons, fmt.Sprintf("%#v%#v", check.needs, check.ports)}),
	}, nil
}

func (h *Headroom) counted(p *algorithm.Pod) []algorithm.Request {
	return slices.DeleteFunc(slices.Clone(p.Requests), func(r algorithm.Request) bool { return slices.Contains(h.Ignored, r.Name) })
}

// allocatable reads only the Node object. [algorithm.Node.Usage] would also depend on the node's pods.
// A headroomCheck holds what a pod wants of a node, and the daemon pods that have the first right to it.
type headroomCheck struct {
	needs   []algorithm.Request
	ports   []algorithm.HostPort
	daemons []expectedPod
}

type expectedPod struct {
	daemonSet
	belongs algorithm.NodeSet
	arrived *algorithm.Count
}

// conflict says what the pod would take from the daemon pods that the node lacks, or returns "".
func (c *headroomCheck) conflict(n *algorithm.Node) string {
	var absent []daemonSet
	for _, d := range c.daemons {
		if d.belongs.Has(n) && d.arrived.On(n) == 0 {
			absent = append(absent, d.daemonSet)
		}
	}
	for _, port := range c.ports {
		if i := slices.IndexFunc(absent, func(m daemonSet) bool { return slices.ContainsFunc(m.pod.HostPorts, port.Clashes) }); i >= 0 {
			return fmt.Sprintf("%d/%s is kept for %s", port.Port, port.Protocol, absent[i])
		}
	}
	for _, need := range c.needs {
		kept := algorithm.Request{Name: need.Name}
		var keptFor []string
		for _, m := range absent {
			if amount := m.pod.Request(need.Name); amount > 0 {
				kept.Amount += amount
				keptFor = append(keptFor, m.String())
			}
		}
		if usage := n.Usage(need.Name); kept.Amount > 0 && need.Amount+kept.Amount > usage.Allocatable-usage.Requested {
			return fmt.Sprintf("%s %s is kept for %s", kept.Quantity(), need.Name, strings.Join(keptFor, ", "))
		}
	}
	return ""
}

func (m daemonSet) String() string { return m.set.Namespace + "/" + m.set.Name }
