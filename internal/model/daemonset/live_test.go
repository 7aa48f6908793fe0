package daemonset_test

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/model/daemonset"
	"github.com/berth-scheduler/berth/internal/rules/daemon"
	"github.com/berth-scheduler/berth/internal/scheduler/binding"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
	"github.com/berth-scheduler/berth/internal/testing/testcluster"
)

var liveSeeds = flag.Uint64("live.seeds", 2, "how many seeds TestDecisionsAreTheRealControllers tries")

// The controller is stopped while the cluster is disturbed, so that both start from the same state.
func TestDecisionsAreTheRealControllers(t *testing.T) {
	server := testcluster.Start(t)
	for seed := range *liveSeeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			w := world{t, server, NewRandom(seed, 8)}
			for i := range w.random.Nodes {
				server.Create(t, w.node(fmt.Sprint("n", i)))
			}
			for i := range 24 {
				server.Create(t, Plain(w.daemonSet(fmt.Sprint("d", i))))
			}
			t.Cleanup(w.deleteAll)
			w.compare("from nothing")
			w.startPods()
			w.disturb()
			w.compare("after changes")
			w.startPods()
			w.compare("once new pods are ready")
		})
	}
}

type world struct {
	*testing.T
	*testcluster.Cluster
	random Random
}

func (w world) node(name string) NodeBuilder {
	r, n := w.random, w.random.Node(name)
	if r.OneIn(3) {
		key := Pick(r, v1.TaintNodeNotReady, v1.TaintNodeUnreachable, v1.TaintNodeNetworkUnavailable,
			v1.TaintNodePIDPressure, v1.TaintNodeUnschedulable, "other")
		n = n.Taint(key, Pick(r, v1.TaintEffectNoSchedule, v1.TaintEffectNoExecute))
	}
	return n
}

func (w world) daemonSet(name string) *appsv1.DaemonSet {
	ds := w.random.DaemonSet(name)
	limit := Pick(w.random, intstr.FromString("100%"), intstr.FromString("100%"), intstr.FromInt32(2))
	none := intstr.FromInt32(0)
	ds.Spec.UpdateStrategy = Pick(w.random,
		appsv1.DaemonSetUpdateStrategy{Type: appsv1.OnDeleteDaemonSetStrategyType},
		appsv1.DaemonSetUpdateStrategy{RollingUpdate: &appsv1.RollingUpdateDaemonSet{MaxUnavailable: &limit}},
		appsv1.DaemonSetUpdateStrategy{RollingUpdate: &appsv1.RollingUpdateDaemonSet{MaxSurge: &limit, MaxUnavailable: &none}})
	return ds
}

func (w world) sets() []appsv1.DaemonSet {
	return Must(w.Client.AppsV1().DaemonSets("default").List(w.Context(), metav1.ListOptions{})).Items
}

// pods are in an order that does not depend on their random names, so that a seed can be replayed.
func (w world) pods() (pods []*v1.Pod) {
	for _, pod := range Must(w.Client.CoreV1().Pods("default").List(w.Context(), metav1.ListOptions{})).Items {
		pods = append(pods, &pod)
	}
	place := func(p *v1.Pod) string {
		return fmt.Sprint(p.OwnerReferences[0].Name, " ", daemon.NodeOf(p), " ", p.Spec.Containers[0].Image, " ", p.GenerateName)
	}
	slices.SortFunc(pods, func(a, b *v1.Pod) int { return strings.Compare(place(a), place(b)) })
	return pods
}

func (w world) deleteAll() {
	ctx := context.WithoutCancel(w.Context()) // which has ended by the time of a clean-up
	if err := w.Client.CoreV1().Pods("default").DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}); err != nil {
		w.Error(err)
	}
}

// startPods binds most of the pods, and makes most of those ready.
func (w world) startPods() {
	for _, pod := range w.pods() {
		if pod.Spec.NodeName != "" || w.random.OneIn(8) {
			continue
		}
		if err := binding.Send(w.Context(), w.Client.CoreV1(), algorithm.IDOf(pod), daemon.NodeOf(pod)); err != nil {
			w.Fatal(err)
		}
		if !w.random.OneIn(8) {
			w.setStatus(pod, `{"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}`)
		}
	}
}

func (w world) setStatus(pod *v1.Pod, status string) {
	patch := []byte(`{"status": ` + status + `}`)
	Must(w.Client.CoreV1().Pods("default").Patch(w.Context(), pod.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status"))
}

// disturb changes and removes nodes, fails and doubles pods, and starts updates.
func (w world) disturb() {
	r := w.random
	for range 3 {
		node := w.node(r.NodeName())
		w.Delete(w.T, node)
		w.Create(w.T, node)
	}
	gone := r.NodeName()
	w.Delete(w.T, Node(gone))
	for _, pod := range w.pods() {
		if isStranded := pod.Spec.NodeName == gone && r.OneIn(2); r.OneIn(20) || isStranded && r.OneIn(2) {
			w.setStatus(pod, `{"phase": "Failed", "conditions": [{"type": "Ready", "status": "False"}]}`)
		} else if r.OneIn(20) || isStranded {
			pod.ObjectMeta = metav1.ObjectMeta{Name: pod.Name + "-twin", Labels: pod.Labels, OwnerReferences: pod.OwnerReferences}
			Must(w.Client.CoreV1().Pods("default").Create(w.Context(), pod, metav1.CreateOptions{}))
		}
	}
	for _, ds := range w.sets() {
		ds.Spec.Template.Spec.Containers[0].Image = "app:v2"
		if !r.OneIn(3) {
			Must(w.Client.AppsV1().DaemonSets("default").Update(w.Context(), &ds, metav1.UpdateOptions{}))
		}
	}
}

func (w world) nodes() (nodes []*v1.Node) {
	for _, node := range Must(w.Client.CoreV1().Nodes().List(w.Context(), metav1.ListOptions{})).Items {
		nodes = append(nodes, &node)
	}
	return nodes
}

// predict takes berth's steps until there are none.
func predict(ds *appsv1.DaemonSet, nodes []*v1.Node, pods []*v1.Pod) (_ []*v1.Pod, desired int32) {
	set := daemon.NewSet(ds)
	for _, node := range nodes {
		if set.On(node).Start {
			desired++
		}
	}
	for moved := true; moved; {
		moved = false
		for _, step := range daemonset.Decide(set, nodes, pods, time.Now()) {
			for _, d := range step.Delete {
				pods = slices.DeleteFunc(slices.Clone(pods), func(pod *v1.Pod) bool { return pod == d.Pod })
				moved = true
			}
			if step.Create {
				pods = append(pods, set.NewPod(step.Node))
				moved = true
			}
		}
	}
	return pods, desired
}

// describe names the old pods, and gives the tolerations of new ones. It leaves out what
// an update decides at random: which nodes come within its limit, where no pod may start too.
func describe(ds *appsv1.DaemonSet, nodes []*v1.Node, pods []*v1.Pod, old sets.Set[types.UID], desired int32) []string {
	limits := ds.Spec.UpdateStrategy.RollingUpdate
	isUpdating := ds.Generation > 1 && ds.Spec.UpdateStrategy.Type == appsv1.RollingUpdateDaemonSetStrategyType
	// Twins on a node that is gone count against the limit for good, so that even 100% leaves a node out.
	twins := slices.ContainsFunc(pods, func(pod *v1.Pod) bool {
		hasNode := slices.ContainsFunc(nodes, func(n *v1.Node) bool { return n.Name == daemon.NodeOf(pod) })
		return pod.GenerateName == "" && old.Has(pod.UID) && !hasNode
	})
	lines := []string{fmt.Sprint("desired: ", desired)}
	for _, pod := range pods {
		tolerations := sets.New[string]()
		for _, t := range pod.Spec.Tolerations {
			tolerations.Insert(t.Key + ":" + string(t.Effect))
		}
		fit := daemon.Fit{Stay: true}
		if i := slices.IndexFunc(nodes, func(n *v1.Node) bool { return n.Name == daemon.NodeOf(pod) }); i >= 0 {
			fit = daemon.NewSet(ds).On(nodes[i])
		}
		isSpare := isUpdating && fit.Stay && !fit.Start && pod.Status.Phase == v1.PodRunning
		switch {
		case isSpare && limits.MaxSurge.String() == "0":
		case isSpare || isUpdating && (twins || limits.MaxSurge.IntVal+limits.MaxUnavailable.IntVal > 0):
			lines = append(lines, fmt.Sprint("old: ", old.Has(pod.UID)))
		case old.Has(pod.UID):
			lines = append(lines, daemon.NodeOf(pod)+": "+pod.Name)
		default:
			lines = append(lines, fmt.Sprint(daemon.NodeOf(pod), ": new, with ", sets.List(tolerations)))
		}
	}
	slices.Sort(lines)
	return lines
}

func podsOf(ds *appsv1.DaemonSet, pods []*v1.Pod) []*v1.Pod {
	return slices.DeleteFunc(slices.Clone(pods), func(pod *v1.Pod) bool { return !metav1.IsControlledBy(pod, ds) })
}

// compare runs the controller until its work is what berth predicted.
func (w world) compare(when string) {
	nodes, before := w.nodes(), w.pods()
	old := sets.New[types.UID]()
	want := map[string][]string{}
	for _, pod := range before {
		old.Insert(pod.UID)
	}
	for _, ds := range w.sets() {
		pods, desired := predict(&ds, nodes, podsOf(&ds, before))
		want[ds.Name] = describe(&ds, nodes, pods, old, desired)
	}
	agreed := w.Run(when, func(t *testing.T) {
		w.RunControllers(t, "daemonset")
		var diff string
		t.Cleanup(func() {
			if diff != "" {
				t.Log("-berth +controller:\n", diff)
			}
		})
		testcluster.Eventually(t, "the controller to do as berth would", func() bool {
			daemonSets, pods, got := w.sets(), w.pods(), map[string][]string{}
			for _, ds := range daemonSets {
				if ds.Status.ObservedGeneration == ds.Generation {
					got[ds.Name] = describe(&ds, nodes, podsOf(&ds, pods), old, ds.Status.DesiredNumberScheduled)
				}
			}
			diff = cmp.Diff(want, got)
			return diff == ""
		})
	})
	if !agreed {
		w.FailNow()
	}
}
