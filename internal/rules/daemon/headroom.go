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
)

// Headroom judges a pod as if each daemon pod that belongs on a node, and could
// fit it, had arrived. It passes daemon pods themselves.
type Headroom struct {
	// Ignored are extended resources that something else accounts for.
	Ignored []v1.ResourceName

	last atomic.Pointer[roster]
}

// A roster is the cluster's DaemonSets, sorted. It never changes, so its address serves as a key.
type roster []member

type member struct {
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

func (h *Headroom) roster(v *algorithm.View) *roster {
	sets := slices.SortedFunc(algorithm.List[*appsv1.DaemonSet](v), func(a, b *appsv1.DaemonSet) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	sets = slices.DeleteFunc(sets, func(ds *appsv1.DaemonSet) bool { return ds.DeletionTimestamp != nil })
	if last := h.last.Load(); last != nil && slices.EqualFunc(*last, sets, func(m member, ds *appsv1.DaemonSet) bool { return m.set.DaemonSet == ds }) {
		return last
	}
	members := make(roster, len(sets))
	for i, ds := range sets {
		set := NewSet(ds)
		members[i] = member{set, algorithm.NewPod(set.pod)}
	}
	h.last.Store(&members)
	return &members
}

// Filter implements [algorithm.Predicate].
func (h *Headroom) Filter(_ context.Context, p *algorithm.Pod, v *algorithm.View) (algorithm.Filter, error) {
	members := h.roster(v)
	if owner := metav1.GetControllerOfNoCopy(p); len(*members) == 0 || owner != nil && owner.Kind == string(algorithm.DaemonSets) {
		return algorithm.Filter{}, nil
	}
	claim := claim{ports: p.HostPorts, needs: h.counted(p)}
	for _, m := range *members {
		belongs := v.Select(algorithm.NodeObject(m.set), func(n *algorithm.Node) bool {
			return m.set.On(n.Node).Start && !slices.ContainsFunc(h.counted(m.pod), func(r algorithm.Request) bool { return r.Amount > allocatable(n, r.Name) })
		})
		claim.daemons = append(claim.daemons, expected{m, belongs, v.Siblings(m.pod)})
	}
	type key struct {
		daemons *roster
		wants   string
	}
	return algorithm.Filter{
		Check: func(n *algorithm.Node) algorithm.Verdict { return algorithm.FitsIf(claim.conflict(n) == "") },
		Why: func(n *algorithm.Node, _ algorithm.Verdict) []algorithm.Reason {
			return []algorithm.Reason{{Text: "node(s) had to keep room for daemon pods", Detail: claim.conflict(n)}}
		},
		Reads: algorithm.NodeAndPods(key{members, fmt.Sprintf("%#v%#v", claim.needs, claim.ports)}),
	}, nil
}

func (h *Headroom) counted(p *algorithm.Pod) []algorithm.Request {
	return slices.DeleteFunc(slices.Clone(p.Requests), func(r algorithm.Request) bool { return slices.Contains(h.Ignored, r.Name) })
}

// allocatable reads the node's object alone, unlike [algorithm.Node.Usage].
func allocatable(n *algorithm.Node, name v1.ResourceName) int64 {
	amount := n.Status.Allocatable[name]
	if name == v1.ResourceCPU {
		return amount.MilliValue()
	}
	return amount.Value()
}

// A claim is what a pod wants of a node, and the daemons that come before it.
type claim struct {
	needs   []algorithm.Request
	ports   []algorithm.HostPort
	daemons []expected
}

type expected struct {
	member
	belongs algorithm.NodeSet
	arrived *algorithm.Count
}

// conflict says what the pod would take from the daemon pods that the node lacks, or returns "".
func (c *claim) conflict(n *algorithm.Node) string {
	var absent []member
	for _, d := range c.daemons {
		if d.belongs.Has(n) && d.arrived.On(n) == 0 {
			absent = append(absent, d.member)
		}
	}
	for _, port := range c.ports {
		if i := slices.IndexFunc(absent, func(m member) bool { return slices.ContainsFunc(m.pod.HostPorts, port.Clashes) }); i >= 0 {
			return fmt.Sprintf("%d/%s is kept for %s", port.Port, port.Protocol, absent[i])
		}
	}
	for _, need := range c.needs {
		kept, keptFor := algorithm.Request{Name: need.Name}, []string(nil)
		for _, m := range absent {
			if amount := m.pod.Request(need.Name); amount > 0 {
				kept.Amount, keptFor = kept.Amount+amount, append(keptFor, m.String())
			}
		}
		if usage := n.Usage(need.Name); kept.Amount > 0 && need.Amount+kept.Amount > usage.Allocatable-usage.Requested {
			return fmt.Sprintf("%s %s is kept for %s", kept.Quantity(), need.Name, strings.Join(keptFor, ", "))
		}
	}
	return ""
}

func (m member) String() string { return m.set.Namespace + "/" + m.set.Name }
