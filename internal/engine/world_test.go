package engine_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/testing/fixture"
)

// A world is a cluster under churn, with a plain record of what it should hold.
type world struct {
	random  fixture.Random
	clock   *clocktesting.FakePassiveClock
	cluster *engine.Cluster
	objects map[string]metav1.Object
	assumed map[string]bool
	release uint

	nominated    map[algorithm.PodID]*v1.Pod // with their nodes in their status
	reservations []reservation
}

type reservation struct {
	holder  algorithm.PodID
	objects []metav1.Object
}

func newWorld(seed uint64, nodes int) *world {
	w := &world{
		random:  fixture.NewRandom(seed, nodes),
		clock:   clocktesting.NewFakePassiveClock(time.Unix(0, 0).UTC()),
		objects: map[string]metav1.Object{},
		assumed: map[string]bool{},
		release: []uint{0, engine.NewestRelease}[seed%2],

		nominated: map[algorithm.PodID]*v1.Pod{},
	}
	w.cluster = engine.NewCluster(w.clock)
	w.cluster.SetRelease(w.release)
	for i := range nodes {
		w.set(w.node(fmt.Sprint("n", i)))
		w.set(w.measured())
		w.set(w.pod().On(w.random.NodeName()).Build())
	}
	for i := range min(nodes, 14) {
		for _, slice := range w.random.Slices(fmt.Sprint("n", i)) {
			w.set(slice)
		}
	}
	w.set(w.random.DeviceClass())
	for _, name := range []string{"default", "shop", "lab"} {
		w.set(fixture.Namespace(name, "").Object())
	}
	w.set(w.random.StorageClass("local"))
	w.set(w.random.StorageClass("made"))
	w.set(fixture.TrackingDriver().Build())
	for range 12 {
		w.set(w.random.Other())
		w.set(w.random.Storage())
		w.set(w.random.Claim(w.random.ClaimName()))
		w.set(w.deviceClaim())
		w.set(w.claimed())
	}
	return w
}

func keyOf(obj metav1.Object) string {
	return fmt.Sprintf("%T %s/%s", obj, obj.GetNamespace(), obj.GetName())
}

func (w *world) pod() fixture.PodBuilder {
	return w.withClaims(w.random.Pod(fmt.Sprint("p", w.random.IntN(w.random.Nodes))).Priority(w.random.Int32N(3)))
}

func (w *world) withClaims(pod fixture.PodBuilder) fixture.PodBuilder {
	r, local := w.random, pod.In("default")
	return fixture.Pick(r, pod, pod, pod, pod, local.Mounts(r.ClaimName()), local.Mounts(r.ClaimName()), local.Mounts("w", "x"),
		local.Uses(r.ClaimName()), local.Uses(r.ClaimName()), local.Uses("w").Uses("x"),
		local.Volume("disk", v1.VolumeSource{GCEPersistentDisk: &v1.GCEPersistentDiskVolumeSource{PDName: "v1"}}))
}

func (w *world) recently() time.Time {
	return w.clock.Now().Add(-time.Duration(w.random.IntN(240)) * time.Second)
}

func (w *world) node(name string) *v1.Node { return w.random.Node(name).Created(w.recently()).Build() }

// measured returns a node's figures, a pod's, or a namespace with an annotation.
func (w *world) measured() metav1.Object {
	r := w.random
	usage := fmt.Sprintf("cpu=%dm,memory=%dMi", r.IntN(3000), r.IntN(6000))
	pod := w.pod().Build()
	if existing, ok := w.objects[fixture.Pick(r, w.keys()...)].(*v1.Pod); ok {
		pod = existing
	}
	sibling := pod.DeepCopy()
	sibling.Name = algorithm.NewPod(pod).Owners().Controller + "-x"
	share := fixture.Labels(fmt.Sprint("share=", r.IntN(4)))
	namespace := &v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: pod.Namespace, Annotations: share}}
	node := fixture.NodeMetrics(r.NodeName(), usage, w.recently())
	return fixture.Pick[metav1.Object](r, node, node, node, namespace,
		fixture.PodMetrics(pod, usage, w.recently()), fixture.PodMetrics(sibling, usage, w.recently()))
}

// claimed returns one of the objects that pods' claims lead to.
func (w *world) claimed() metav1.Object {
	r := w.random
	return fixture.Pick[metav1.Object](r, r.Storage(), r.Storage(), r.Storage(), r.Storage(), r.Storage(),
		w.deviceClaim(), w.deviceClaim(), r.DeviceClass(), r.DeviceTaintRule(), fixture.Pick(r, r.Slices(r.NodeName())...))
}

// deviceClaim returns one that the allocator cannot fail on, since the first error depends on the order of the nodes.
func (w *world) deviceClaim() metav1.Object {
	for {
		claim := w.random.DeviceClaim(w.random.ClaimName())
		if text := claim.String(); !strings.Contains(text, ".model") && !strings.Contains(text, "AllocationMode:All") {
			return claim
		}
	}
}

func (w *world) nominate(pod *v1.Pod, node string) string {
	w.cluster.Nominate(pod, node)
	pod.Status.NominatedNodeName = node
	w.nominated[algorithm.IDOf(pod)] = pod
	return fmt.Sprintf("nominate %s to %q", pod.Name, node)
}

// reserve holds what a placement chose, as the scheduler does until it has been written.
func (w *world) reserve(objects []metav1.Object) {
	r := reservation{algorithm.PodID{Name: fmt.Sprint(w.random.Uint64())}, objects}
	w.cluster.Reserve(r.holder, r.objects)
	w.reservations = append(w.reservations, r)
}

// endReservation ends a reservation, which has mostly been written by then.
func (w *world) endReservation() string {
	if len(w.reservations) == 0 {
		return "nothing"
	}
	i := w.random.IntN(len(w.reservations))
	r := w.reservations[i]
	w.reservations = slices.Delete(slices.Clone(w.reservations), i, i+1)
	if !w.random.OneIn(4) {
		for _, obj := range r.objects {
			w.set(obj)
		}
	}
	w.cluster.Release(r.holder, r.objects)
	return fmt.Sprint("release ", len(r.objects), " objects")
}

func (w *world) set(obj metav1.Object) string {
	w.cluster.Set(obj)
	w.objects[keyOf(obj)] = obj
	delete(w.assumed, keyOf(obj))
	return "set " + keyOf(obj)
}

func (w *world) keys() []string { return slices.Sorted(maps.Keys(w.objects)) }

// step makes one random change, and describes it.
func (w *world) step() string {
	r := w.random
	key := fixture.Pick(r, w.keys()...)
	existing, isPod := w.objects[key].(*v1.Pod)
	action := r.IntN(44)
	switch {
	case action >= 41:
		w.clock.SetTime(w.clock.Now().Add(time.Duration(r.IntN(150)-30) * time.Second))
		return "the clock moves a little"
	case action >= 34:
		return w.set(w.measured())
	case action >= 28:
		return w.set(w.claimed())
	case action >= 26:
		return w.nominate(w.pod().Named(fmt.Sprint("probe-", r.IntN(8))).Build(), fixture.Pick(r, r.NodeName(), r.NodeName(), ""))
	case action >= 20:
		return w.endReservation()
	case action < 3:
		return w.set(w.node(r.NodeName()))
	case action < 7:
		return w.set(w.pod().On(r.NodeName()).Build())
	case action < 9:
		other := r.Other()
		budget := fixture.Budget(r.ClaimName(), "app", r.Int32N(2)).Build()
		daemonSet := r.DaemonSet(fixture.Pick(r, "web", "db"))
		return w.set(fixture.Pick[metav1.Object](r, other, budget, daemonSet))
	case action < 11:
		pod := w.pod().On(r.NodeName()).Build()
		if w.cluster.Assume(pod, pod.Spec.NodeName) {
			w.objects[keyOf(pod)], w.assumed[keyOf(pod)] = pod, true
			pending := pod.DeepCopy()
			pending.Spec.NodeName = ""
			w.cluster.Set(pending) // which is how a scheduler has seen it
		}
		return "assume " + keyOf(pod)
	case action < 14 && isPod:
		pod := existing.DeepCopy()
		fixture.Pick(r,
			func() { pod.DeletionTimestamp = &metav1.Time{} },
			func() { pod.Labels["tier"] = "front" },
			func() { pod.Spec.Containers[0].Resources.Requests = fixture.Resources("cpu=700m") },
			func() { pod.Status.Phase = fixture.Pick(r, v1.PodFailed, v1.PodPending, v1.PodRunning) },
			func() { pod.OwnerReferences = nil },
			func() { pod.Spec.Containers[0].Resources.Limits = fixture.Resources("memory=3Gi") },
			func() { pod.Status.StartTime = new(metav1.NewTime(w.recently())) },
			func() {
				pod.Status.StartTime = new(metav1.NewTime(w.clock.Now().Add(time.Duration(r.IntN(5)-3) * time.Hour)))
			},
		)()
		return w.set(pod)
	case action < 17:
		if _, isNamespace := w.objects[key].(*v1.Namespace); isNamespace { // a rule that reads it would fail
			return w.set(fixture.Namespace(w.objects[key].GetName(), "").Object())
		}
		if w.assumed[key] {
			w.cluster.Forget(algorithm.IDOf(existing))
			w.cluster.ForgetPending(algorithm.IDOf(existing))
		} else {
			w.cluster.Delete(w.objects[key])
		}
		for i := range w.reservations { // deleting an object ends the reservations on it
			objects := &w.reservations[i].objects
			*objects = slices.DeleteFunc(slices.Clone(*objects), func(obj metav1.Object) bool { return keyOf(obj) == key })
		}
		delete(w.objects, key)
		delete(w.assumed, key)
		return "delete " + key
	case action < 19:
		w.clock.SetTime(w.clock.Now().Add(time.Hour))
		return "an hour passes"
	}
	w.cluster.Sweep()
	return "sweep"
}

// rebuild returns a cluster that has the same objects, in another order, and no history.
func (w *world) rebuild() *engine.Cluster {
	fresh, keys := engine.NewCluster(w.clock).Exhaustive(), w.keys()
	fresh.SetRelease(w.release)
	for _, i := range w.random.Perm(len(keys)) {
		fresh.Set(w.objects[keys[i]])
	}
	for _, pod := range w.nominated {
		fresh.Nominate(pod, pod.Status.NominatedNodeName)
	}
	for _, r := range w.reservations {
		fresh.Reserve(r.holder, r.objects)
	}
	return fresh
}

// empty deletes everything, and returns what is left once idle things have been dropped.
func (w *world) empty() map[string]int {
	for _, key := range w.keys() {
		w.cluster.Delete(w.objects[key])
	}
	for _, pod := range w.nominated {
		w.cluster.Nominate(pod, "")
	}
	for _, r := range w.reservations {
		w.cluster.Release(r.holder, r.objects)
	}
	w.cluster.Sweep()
	w.cluster.Sweep()
	return w.cluster.Footprint()
}

func (w *world) wantNothingLeft(t *testing.T) {
	t.Helper()
	if left := w.empty(); len(left) > 0 {
		t.Errorf("with every object deleted, the cluster still holds %v", left)
	}
}

// changeAndRollBack must leave the cluster as it was. It judges a pod on the way, so that results are cached for states that are undone.
func (w *world) changeAndRollBack(t *testing.T, profile *algorithm.Profile, probe *v1.Pod) {
	t.Helper()
	defer w.cluster.Begin().Rollback()
	scratch := *w
	scratch.objects, scratch.assumed, scratch.nominated = maps.Clone(w.objects), maps.Clone(w.assumed), maps.Clone(w.nominated)
	scratch.reservations = slices.Clone(w.reservations)
	for i := range 24 {
		inner := w.cluster.Begin()
		scratch.step()
		inner.Commit()
		if i%8 != 7 {
			continue
		}
		if rejection := explain(t, w.cluster, profile, probe).Rejection; rejection != nil {
			preemption, _ := w.cluster.Preempt(t.Context(), profile, probe, rejection, 7) // the test compares errors elsewhere
			for _, victim := range preemption.Victims {
				w.cluster.MarkPreempted(victim.PodID, true)
			}
		}
	}
	if w.random.OneIn(3) {
		scratch.empty()
	}
}
