package controller

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/model/admission"
	"github.com/berth-scheduler/berth/internal/model/workload"
)

// A backlog is the pods that one controller wants and has not been able to create. It creates them in order.
type backlog struct {
	ownerKey
	workload string
	pods     []*wantedPod
	// why is what held up the first pod at the last try. If isRefused is not set, that is the order of a StatefulSet.
	why       string
	isRefused bool
}

type ownerKey struct {
	namespace string
	inventory.Owner
}

// A wantedPod is made only when its turn comes, since making a StatefulSet's pod also creates its claims.
type wantedPod struct {
	name string
	make func() *v1.Pod
	pod  *v1.Pod // once it has been made

	position  int  // in a StatefulSet
	isOrdered bool // it waits until the pods at lower positions are ready
}

// Create stores a new object, or logs why the API server would refuse it.
func (m *Manager) Create(obj kinds.Object) (created bool) {
	refusal := admission.Create(m.inv, obj)
	if refusal != "" {
		m.NoteRefused(obj, refusal)
	}
	return refusal == ""
}

// NoteRefused records that the API server would not store an object.
func (m *Manager) NoteRefused(obj kinds.Object, why string) {
	m.log.Refused = append(m.log.Refused, Refusal{Object: workload.Name(obj), Pods: oneIf(kinds.Of(obj) == kinds.Pod), Why: why})
}

// createPod stores a pod that has been through [admission.Admit], now or as soon as the API server accepts it.
func (m *Manager) createPod(of string, pod *v1.Pod) {
	m.want(ownerKey{pod.Namespace, inventory.OwnerOf(pod)}, of, &wantedPod{name: pod.Name, pod: pod})
}

func (m *Manager) want(owner ownerKey, of string, w *wantedPod) {
	b := m.byOwner[owner]
	if b == nil {
		b = &backlog{ownerKey: owner, workload: of}
		m.byOwner[owner] = b
		m.backlogs = append(m.backlogs, b)
	}
	isAfter := func(other *wantedPod, position int) int { return cmp.Or(other.position-position, -1) }
	i, _ := slices.BinarySearchFunc(b.pods, w.position, isAfter)
	b.pods = slices.Insert(b.pods, i, w)
	if i == 0 {
		m.workOff(b)
	}
}

// workOff creates pods until one has to wait. It reports whether it has created any.
func (m *Manager) workOff(b *backlog) (created bool) {
	for len(b.pods) > 0 {
		w := b.pods[0]
		set, _ := m.inv.Object(b.Kind, b.namespace, b.Name).(*appsv1.StatefulSet)
		if w.isOrdered {
			b.why, b.isRefused = m.whyNotInOrder(set, w.position), false
			if b.why != "" {
				return created
			}
		}
		if w.pod == nil {
			w.pod = w.make()
		}
		b.why, b.isRefused = m.Accept(set, w.pod), true
		if b.why != "" {
			return created
		}
		m.inv.Set(w.pod)
		b.pods = b.pods[1:]
		created = true
	}
	return created
}

// Accept charges a new pod and its claims to their quotas, or says why one of them would be refused. The set may be nil.
func (m *Manager) Accept(set *appsv1.StatefulSet, pod *v1.Pod) (refusal string) {
	if set != nil {
		if refusal := workload.CreateClaims(m.inv, set, pod.Name); refusal != "" {
			return refusal
		}
	}
	return admission.Accept(m.inv, pod)
}

// CreateOutOfOrder creates the pods of StatefulSets that are waiting for earlier ones to be ready.
func (m *Manager) CreateOutOfOrder() {
	for _, b := range m.backlogs {
		for _, w := range b.pods {
			w.isOrdered = false
		}
		m.workOff(b)
	}
}

// WhyNotCreated says what keeps a deleted pod's controller from replacing it.
func (m *Manager) WhyNotCreated(p *inventory.Pod) string {
	if b := m.byOwner[ownerKey{p.Namespace, p.Owner}]; b != nil && len(b.pods) > 0 {
		return b.why
	}
	return "its controller no longer wants it"
}

// backlogWith returns the backlog that has a pod of this name, or nil.
func (m *Manager) backlogWith(namespace, name string) *backlog {
	for _, b := range m.backlogs {
		if b.namespace == namespace && slices.ContainsFunc(b.pods, func(w *wantedPod) bool { return w.name == name }) {
			return b
		}
	}
	return nil
}

// cancel stops a controller from wanting a pod that it has not created.
func (m *Manager) cancel(namespace, name string) {
	if b := m.backlogWith(namespace, name); b != nil {
		b.pods = slices.DeleteFunc(b.pods, func(w *wantedPod) bool { return w.name == name })
	}
}

func (b *backlog) report(log *Log) {
	if len(b.pods) > 0 && b.isRefused {
		log.Refused = append(log.Refused, Refusal{Object: b.workload, Pods: len(b.pods), Why: b.why})
		return
	}
	for _, w := range b.pods {
		log.Stuck = append(log.Stuck, Stuck{Pod: b.namespace + "/" + w.name, Workload: b.workload, Why: "it is not created, since " + b.why})
	}
}

func oneIf(ok bool) int {
	if ok {
		return 1
	}
	return 0
}
