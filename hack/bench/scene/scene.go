// Package scene makes the clusters that the benchmark schedules. Start at [New].
// The same workload and size always give the same objects.
package scene

import (
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	jsonv1 "github.com/go-json-experiment/json/v1"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	. "github.com/berth-scheduler/berth/internal/testing/fixture"
)

// A Workload is a kind of cluster and of pending pods.
type Workload string

// The workloads. One whose name ends in ".json" is read from that file.
const (
	Basic        Workload = "basic"        // all alike
	AntiAffinity Workload = "antiaffinity" // one to a node
	Spread       Workload = "spread"       // evenly over zones
	Mixed        Workload = "mixed"        // 200 apps in random order, each with a size and a constraint of its own
	Deployments  Workload = "deployments"  // the same with owners, which bring default spreading
	Distinct     Workload = "distinct"     // no two alike
	Tight        Workload = "tight"        // two fill a node, so a stale view overcommits at once
	Preemption   Workload = "preemption"   // each needs one victim; there are half as many
	Production   Workload = "production"   // see production.go

	// These are Basic, with a claim for each pod.
	Bound       Workload = "bound"       // a disk in one of the zones
	Provisioned Workload = "provisioned" // a volume to be made from a node's published capacity
	Local       Workload = "local"       // one of a node's disks
	GPUShares   Workload = "gpus"        // a share of a node's GPUs

	Budgets Workload = "budgets" // Preemption, with each running pod under one of 2,000 PodDisruptionBudgets
	Slow    Workload = "slow"    // Basic, behind pods that cannot be decided
)

// Workloads lists those that have only nodes, pods and their owners.
func Workloads() []Workload {
	return []Workload{Basic, AntiAffinity, Spread, Mixed, Deployments, Distinct, Tight, Preemption, Production}
}

// WithOthers lists those that have volumes, devices or budgets.
func WithOthers() []Workload { return []Workload{Bound, Provisioned, Local, GPUShares, Budgets} }

// All lists every workload.
func All() []Workload { return slices.Concat(Workloads(), WithOthers(), []Workload{Slow}) }

// Evicts reports whether each pending pod needs a victim.
func (w Workload) Evicts() bool { return w == Preemption || w == Budgets }

// A Size is the numbers of nodes, running pods and pending pods.
type Size struct{ Nodes, Running, Pending int }

// A Scene is a cluster with pods that wait for a scheduler named berth.
type Scene struct {
	Nodes            []*v1.Node
	Owners           []*appsv1.ReplicaSet
	Others           []client.Object
	Running, Pending []*v1.Pod
	// MayNotFit is for a scene from a file, in which a pod can rightly be left without a node.
	MayNotFit bool
}

const apps = 200

// New builds a scene, or says why it cannot.
func New(w Workload, size Size) (*Scene, error) {
	if strings.HasSuffix(string(w), ".json") {
		return read(string(w), size.Pending)
	}
	if !slices.Contains(All(), w) {
		return nil, fmt.Errorf("there is no workload %q; use one of %v, or a .json file", w, All())
	}
	if size.Nodes < 1 {
		return nil, fmt.Errorf("%d nodes are too few", size.Nodes)
	}
	s, rng := &Scene{}, rand.New(rand.NewPCG(1, 2))
	switch w {
	case Production:
		return s, s.production(size, rng)
	case Preemption, Budgets:
		size.Running, size.Pending = size.Nodes, min(size.Pending, size.Nodes)/2
	}
	for i := range size.Nodes {
		n := node(i, 16)
		for j := range 10 {
			n = holding(n, fmt.Sprint("image-", (i+j*7)%60))
		}
		s.Nodes = append(s.Nodes, n.Build())
	}
	for i := range size.Running {
		p := pod(fmt.Sprint("old-", i%apps), 100, 256)
		if w.Evicts() {
			p = p.Requests("cpu=9").Priority(int32(i % 10))
		}
		s.Running = append(s.Running, p.Named(fmt.Sprint("running-", i)).On(s.Nodes[i%size.Nodes].Name).Build())
	}
	for i := range size.Pending {
		s.Pending = append(s.Pending, w.pending(i, rng).Named(fmt.Sprint("pending-", i)).Build())
	}
	switch w {
	case Deployments:
		for app := range apps {
			s.Owners = append(s.Owners, ownerOf(deployed(app)))
		}
	case Bound, Provisioned, Local:
		s.addVolumes(w)
	case GPUShares:
		s.addGPUs(rng)
	case Budgets:
		s.addBudgets()
	case Slow:
		s.addHardPods()
	}
	return s, nil
}

func (w Workload) pending(i int, rng *rand.Rand) PodBuilder {
	web := pod("web", 100, 500)
	switch w {
	case AntiAffinity:
		return web.Avoids(Required, Term(v1.LabelHostname, "app=web"))
	case Spread:
		return web.Spread(v1.LabelTopologyZone, 1, v1.DoNotSchedule, "app=web")
	case Mixed:
		return constrained(rng.IntN(apps))
	case Deployments:
		return deployed(rng.IntN(apps))
	case Distinct:
		return pod(fmt.Sprint("pending-", i), 50+rng.IntN(900), 128+i)
	case Tight:
		return pod("web", 7500, 500)
	case Preemption, Budgets:
		return pod("web", 9000, 500).Priority(100)
	}
	return web
}

func appName(app int) string { return fmt.Sprint("app-", app) }

func constrained(app int) PodBuilder {
	p, peers := pod(appName(app), 50+app*5, 128+app*8), "app="+appName(app)
	switch app % 4 {
	case 1:
		return p.Avoids(Required, Term(v1.LabelHostname, peers))
	case 2:
		return p.Spread(v1.LabelTopologyZone, 1, v1.DoNotSchedule, peers)
	case 3:
		return p.NodeSelector(fmt.Sprint("pool=pool-", app%5))
	}
	return p
}

func deployed(app int) PodBuilder {
	p := constrained(app).OwnedBy("apps/v1", "ReplicaSet", appName(app))
	if app%4 == 0 {
		return p.Avoids(100, Term(v1.LabelHostname, "app="+appName(app)))
	}
	return p
}

func ownerOf(replica PodBuilder) *appsv1.ReplicaSet {
	p := replica.Build()
	return &appsv1.ReplicaSet{
		TypeMeta:   metav1.TypeMeta{APIVersion: "apps/v1", Kind: "ReplicaSet"},
		ObjectMeta: metav1.ObjectMeta{Name: p.Labels["app"], Namespace: p.Namespace, UID: types.UID(p.Labels["app"])},
		Spec: appsv1.ReplicaSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: p.Labels},
			Template: v1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: p.Labels}, Spec: p.Spec},
		},
	}
}

const registry = "registry.example/team/"

func node(i, cores int) NodeBuilder {
	return Node(fmt.Sprintf("node-%05d", i)).Zone(fmt.Sprint("zone-", i%3)).
		Labels(fmt.Sprintf("rack=rack-%d,pool=pool-%d,%s=linux,%s=amd64", i%50, i%5, v1.LabelOSStable, v1.LabelArchStable)).
		Has(fmt.Sprintf("cpu=%d,memory=%dGi", cores, 4*cores)).Condition(v1.NodeReady, v1.ConditionTrue).
		With(func(n *v1.Node) {
			n.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Node"}
			n.Status.Capacity = n.Status.Allocatable
		})
}

func holding(n NodeBuilder, repository string) NodeBuilder {
	return n.With(func(n *v1.Node) { n.Status.Images = append(n.Status.Images, image(repository)) })
}

func image(repository string) v1.ContainerImage {
	name := registry + repository
	return v1.ContainerImage{Names: []string{name + "@sha256:" + strings.Repeat("0", 64), name + ":v1"}, SizeBytes: 200 << 20}
}

// pod has no grace period, since there is no kubelet to end one.
func pod(app string, milliCPU, mebibytes int) PodBuilder {
	return Pod(app).Labels("app=" + app).Image(registry + app + ":v1").Requests(fmt.Sprintf("cpu=%dm,memory=%dMi", milliCPU, mebibytes)).
		With(func(p *v1.Pod) {
			p.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}
			p.Spec.TerminationGracePeriodSeconds = new(int64(0))
			for i := range 8 {
				setting := v1.EnvVar{Name: fmt.Sprint("SETTING_", i), Value: fmt.Sprintf("value-%d-of-%s", i, app)}
				p.Spec.Containers[0].Env = append(p.Spec.Containers[0].Env, setting)
			}
		})
}

// WithoutOthers returns the same nodes and pods, with no volumes, devices or budgets.
func (s *Scene) WithoutOthers() *Scene {
	plain := &Scene{Nodes: s.Nodes, Owners: s.Owners, Running: s.Running, MayNotFit: s.MayNotFit}
	for _, p := range s.Pending {
		p = p.DeepCopy()
		p.Spec.Volumes, p.Spec.ResourceClaims, p.Spec.Containers[0].Resources.Claims = nil, nil, nil
		plain.Pending = append(plain.Pending, p)
	}
	return plain
}

// Objects returns everything, with the pods last.
func (s *Scene) Objects() []runtime.Object {
	return slices.Concat(objects(s.Nodes), objects(s.Owners), objects(s.Others), objects(s.Running), objects(s.Pending))
}

func objects[T runtime.Object](items []T) (out []runtime.Object) {
	for _, item := range items {
		out = append(out, item)
	}
	return out
}

// Dump writes the scene as a List.
func (s *Scene) Dump(w io.Writer) error {
	for _, obj := range s.Others {
		kind, err := apiutil.GVKForObject(obj, scheme.Scheme)
		if err != nil {
			return err
		}
		obj.GetObjectKind().SetGroupVersionKind(kind)
	}
	return json.MarshalWrite(w, struct {
		metav1.TypeMeta
		Items []runtime.Object `json:"items"`
	}{metav1.TypeMeta{APIVersion: "v1", Kind: "List"}, s.Objects()}, jsonv1.DefaultOptionsV1())
}
