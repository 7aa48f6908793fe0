package engine

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/resourceclaim"

	"github.com/berth-scheduler/berth/internal/engine/requests"
)

// A Shape is what some pods that use devices each ask for.
type Shape struct {
	CPU, Memory int64
	// Extended are the requests for extended resources.
	Extended []Request
	// Claims are those of one of the pods. The others' have the same specs.
	Claims []*resourcev1.ResourceClaim
	// Key is a digest of all the above.
	Key [sha256.Size]byte
	// Pods counts the pods, whether they have a node or not.
	Pods int64
}

// shapes counts the pods that use devices by their [Shape]. A pod and its claims come in
// any order, so changes are only noted, and the counting is left until a rule asks.
type shapes struct {
	pods    map[PodID]*devicePod
	byClaim map[types.NamespacedName][]*devicePod
	stale   sets.Set[*devicePod]
	byKey   map[[sha256.Size]byte]*Shape
	changes map[*Shape]int64 // to their counts, since they were sorted
	sorted  []Shape
}

type devicePod struct {
	requests []Request
	claims   []types.NamespacedName
	shape    *Shape // nil while it is stale, or lacks a claim
}

func newShapes() shapes {
	return shapes{
		pods: map[PodID]*devicePod{}, byClaim: map[types.NamespacedName][]*devicePod{}, stale: sets.New[*devicePod](),
		byKey: map[[sha256.Size]byte]*Shape{}, changes: map[*Shape]int64{},
	}
}

// devicePodOf returns nil for a pod that uses no device.
func devicePodOf(pod *v1.Pod) *devicePod {
	if len(pod.Spec.ResourceClaims) == 0 && !requests.AnyExtended(pod) {
		return nil
	}
	p := &devicePod{requests: requestsIn(requests.ToFit(pod))}
	for i := range pod.Spec.ResourceClaims {
		name, _, _ := resourceclaim.Name(pod, &pod.Spec.ResourceClaims[i]) // it has none until its template has been used
		if name != nil {
			p.claims = append(p.claims, types.NamespacedName{Namespace: pod.Namespace, Name: *name})
		}
	}
	return p
}

// setDevicePod takes nil for a pod that has gone, or that uses no device.
func (c *Cluster) setDevicePod(id PodID, p *devicePod) {
	s := &c.shapes
	old := s.pods[id]
	if old == p {
		return
	}
	c.onRollback(func() { c.setDevicePod(id, old) })
	if old != nil {
		s.uncount(old)
		s.stale.Delete(old)
		delete(s.pods, id)
		for _, claim := range old.claims {
			removeFrom(s.byClaim, claim, old)
		}
	}
	if p != nil {
		s.pods[id] = p
		s.stale.Insert(p)
		for _, claim := range p.claims {
			s.byClaim[claim] = append(s.byClaim[claim], p)
		}
	}
}

// noteClaim is called when a claim comes, goes or changes.
func (s *shapes) noteClaim(claim types.NamespacedName) {
	for _, p := range s.byClaim[claim] {
		s.uncount(p)
		s.stale.Insert(p)
	}
}

func (s *shapes) uncount(p *devicePod) {
	if p.shape != nil {
		s.count(p.shape, -1)
		p.shape = nil
	}
}

func (s *shapes) count(shape *Shape, pods int64) {
	shape.Pods += pods
	addTo(s.changes, shape, pods)
}

// Shapes returns those of the cluster's pods that use devices, pending ones included, with the commonest first.
// The caller must not modify the result.
func (v *View) Shapes() []Shape {
	s := &v.cluster.shapes
	for p := range s.stale {
		if shape := v.cluster.shapeOf(p); shape != nil {
			p.shape = cmp.Or(s.byKey[shape.Key], shape)
			s.byKey[shape.Key] = p.shape
			s.count(p.shape, +1)
		}
		delete(s.stale, p)
	}
	if len(s.changes) == 0 {
		return s.sorted
	}
	clear(s.changes)
	maps.DeleteFunc(s.byKey, func(_ [sha256.Size]byte, shape *Shape) bool { return shape.Pods == 0 })
	s.sorted = nil
	for _, shape := range s.byKey {
		s.sorted = append(s.sorted, *shape)
	}
	slices.SortFunc(s.sorted, func(a, b Shape) int { return cmp.Or(cmp.Compare(b.Pods, a.Pods), slices.Compare(a.Key[:], b.Key[:])) })
	return s.sorted
}

// shapeOf returns nil if one of the pod's claims is missing.
func (c *Cluster) shapeOf(p *devicePod) *Shape {
	shape := &Shape{CPU: amountIn(p.requests, v1.ResourceCPU), Memory: amountIn(p.requests, v1.ResourceMemory)}
	for _, r := range p.requests {
		if strings.Contains(string(r.Name), "/") {
			shape.Extended = append(shape.Extended, r)
		}
	}
	key := fmt.Append(nil, shape.CPU, shape.Memory, shape.Extended)
	for _, name := range p.claims {
		claim := stored[*resourcev1.ResourceClaim](c, name)
		if claim == nil {
			return nil
		}
		spec, _ := claim.Spec.Marshal() // generated code, which fails for no value
		key = append(key, spec...)
		shape.Claims = append(shape.Claims, claim)
	}
	shape.Key = sha256.Sum256(key)
	return shape
}
