package twin_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-scheduler/berth/internal/testing/fixture"
	"github.com/berth-scheduler/berth/internal/testing/testcluster"
)

// A change can be put to berth, and carried out.
type change struct {
	summary string
	flags   func(*world) []string
	// carryOut returns what kept it from finishing, and leaves the scenario's workloads as they are now wanted.
	carryOut func(*world) []string
	// lostValue is the zone or the node of an outage.
	lostValue string
}

func (s *scenario) pickChange() change {
	kinds := []func() change{s.outage, s.deploy, s.scale, s.drain, s.upgrade}
	return kinds[s.seed%len(kinds)]()
}

func (s *scenario) ofKind(kinds ...string) []*workload {
	return slices.DeleteFunc(slices.Clone(s.workloads), func(wl *workload) bool { return !slices.Contains(kinds, wl.kind) })
}

func withFlags(carryOut func(*world) []string, flags ...string) change {
	return change{summary: strings.Join(flags, " "), flags: func(*world) []string { return flags }, carryOut: carryOut}
}

func (s *scenario) deploy() change {
	wl := fixture.Pick(s.random, s.ofKind(deployment, statefulSet, daemonSet)...)
	next := *wl
	next.image, next.isRolledOut = nextImage, true
	next.milliCPU += fixture.Pick(s.random, 0, 0, -100, 300, 800)
	if wl.kind != daemonSet && s.random.OneIn(4) {
		next.replicas++
	}
	manifest := func(w *world) string { return testcluster.File(w.t, string(fixture.Must(json.Marshal(next.object())))) }
	return change{
		summary: fmt.Sprintf("--apply %s, from %d of %dm to %d of %dm", wl.name, wl.replicas, wl.milliCPU, next.replicas, next.milliCPU),
		flags:   func(w *world) []string { return []string{"--apply", manifest(w)} },
		carryOut: func(w *world) []string {
			w.kubectl("apply", "--validate=false", "--openapi-patch=false", "-f", manifest(w))
			*wl = next
			return nil
		},
	}
}

func (s *scenario) scale() change {
	wl := fixture.Pick(s.random, s.ofKind(deployment, statefulSet)...)
	ref, replicas := strings.ToLower(wl.kind)+"/"+wl.name, wl.replicas+fixture.Pick(s.random, -1, 1, 1, 2, 3, 5)
	return withFlags(func(w *world) []string {
		w.kubectl("scale", ref, fmt.Sprint("--replicas=", replicas))
		wl.replicas = replicas
		return nil
	}, "--scale", fmt.Sprint(ref, "=", replicas))
}

// someNodes returns the names of one or more nodes, in order.
func (s *scenario) someNodes(most int) (names []string) {
	for _, i := range s.random.Perm(len(s.nodes))[:1+s.random.IntN(most)] {
		names = append(names, s.nodes[i].name)
	}
	slices.Sort(names)
	return names
}

func (s *scenario) drain() change {
	names := s.someNodes(len(s.nodes)/3 + s.random.IntN(2))
	return withFlags(func(w *world) []string {
		w.cordon(names...)
		return w.drain(names...)
	}, "--drain", strings.Join(names, ","))
}

func (s *scenario) upgrade() change {
	names := s.someNodes(len(s.nodes))
	return withFlags(func(w *world) []string {
		for _, n := range s.nodes {
			if !slices.Contains(names, n.name) {
				continue
			}
			if blocked := w.replace(n); len(blocked) > 0 {
				return blocked
			}
		}
		return nil
	}, "--upgrade", strings.Join(names, ","), "--max-surge", "1", "--max-unavailable", "0")
}

func (s *scenario) outage() change {
	label := fixture.Pick(s.random, v1.LabelTopologyZone, v1.LabelHostname)
	value := fixture.Pick(s.random, s.nodes...).object().Labels[label]
	c := withFlags(func(w *world) []string {
		w.lose(slices.DeleteFunc(slices.Clone(s.nodes), func(n node) bool { return n.object().Labels[label] != value }))
		return nil
	}, "--survive", label)
	c.summary, c.lostValue = c.summary+", losing "+value, value
	return c
}

func (w *world) kubectl(args ...string) {
	if output, err := w.Kubectl(w.t, slices.Concat(args, []string{"--namespace", w.namespace})...).CombinedOutput(); err != nil {
		w.t.Fatalf("kubectl %v: %v\n%s", args, err, output)
	}
}

func (w *world) patchNode(name, patch string, subresources ...string) {
	nodes := w.Client.CoreV1().Nodes()
	_, err := nodes.Patch(w.t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresources...)
	w.check(err)
}

func (w *world) cordon(names ...string) {
	for _, name := range names {
		w.patchNode(name, `{"spec": {"unschedulable": true}}`)
	}
	w.settle(briefly)
}

func (w *world) replace(old node) (blocked []string) {
	w.cordon(old.name)
	w.create(node{old.name + "-new", old.zone, old.milliCPU}.object())
	w.settle(briefly)
	blocked = w.drain(old.name)
	if len(blocked) == 0 {
		w.check(w.generic.Delete(w.t.Context(), old.object()))
	}
	return blocked
}

// drain is kubectl drain --force --ignore-daemonsets. It gives up when every eviction is refused in a cluster at rest.
func (w *world) drain(nodes ...string) []string {
	for isAtRest := false; ; {
		evicted, refusals := w.evictFrom(nodes)
		switch {
		case evicted > 0:
			isAtRest = false
			w.settle(briefly)
		case len(refusals) == 0 || isAtRest:
			return refusals
		default:
			isAtRest = true
			w.settleFully()
		}
	}
}

func (w *world) evictFrom(nodes []string) (evicted int, refusals []string) {
	for _, pod := range w.pods() {
		if !slices.Contains(nodes, pod.Spec.NodeName) || ownerKind(pod) == daemonSet {
			continue
		}
		eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}}
		eviction.DeleteOptions = &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID))}
		request := w.Client.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction")
		err := request.Body(eviction).MaxRetries(0).Do(w.t.Context()).Error() // the server would ask for a wait of 10 s
		if apierrors.IsTooManyRequests(err) {
			refusals = append(refusals, fmt.Sprintf("the drain of %s is blocked at %s", pod.Spec.NodeName, pod.Name))
			continue
		}
		w.checkWrite(err)
		evicted++
	}
	return evicted, refusals
}

// lose silences the kubelets, and does at once what the node lifecycle controller would do after its grace period.
func (w *world) lose(nodes []node) {
	const unreachable = `{"key": "` + v1.TaintNodeUnreachable + `", "effect": `
	for _, n := range nodes {
		w.lost.Insert(n.name)
		w.patchNode(n.name, `{"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}`, "status")
		w.patchNode(n.name, `{"spec": {"taints": [`+unreachable+`"NoSchedule"}]}}`)
	}
	for _, pod := range w.pods() {
		if w.lost.Has(pod.Spec.NodeName) {
			unready := pod.DeepCopy()
			setReady(unready, false)
			w.check(w.generic.Status().Patch(w.t.Context(), unready, client.StrategicMergeFrom(pod)))
		}
	}
	w.settle(briefly)
	for _, n := range nodes {
		w.patchNode(n.name, `{"spec": {"taints": [`+unreachable+`"NoSchedule"}, `+unreachable+`"NoExecute"}]}}`)
	}
	testcluster.Eventually(w.t, "the pods of the lost nodes to be evicted", func() bool {
		return !slices.ContainsFunc(w.pods(), func(pod *v1.Pod) bool {
			return w.lost.Has(pod.Spec.NodeName) && isActive(pod) && ownerKind(pod) != daemonSet
		})
	})
}
