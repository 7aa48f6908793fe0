package twin_test

import (
	"context"
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/planner/rebalance"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
	"github.com/berth-scheduler/berth/internal/testing/testcluster"
)

// A rebalancing is a world in which berth rebalance runs. It watches every change to a pod for a broken promise.
type rebalancing struct {
	*world
	kubeconfig string // through a proxy that counts evictions
	evictions  atomic.Int64
	// onEviction sees each request, and reports whether to pass it on.
	onEviction func(w http.ResponseWriter, count int64) bool
	resume     func()

	mu       sync.Mutex
	original sets.Set[types.UID]
	evicted  sets.Set[types.UID]
	missing  map[string]int      // for each app, how many fewer pods are ready than at first
	ready    sets.Set[types.UID] // the pods that count for that
}

func newRebalancing(t *testing.T, plane *controlPlane, seed int) *rebalancing {
	t.Helper()
	r := &rebalancing{
		world: newWorld(t, plane, seed), onEviction: func(http.ResponseWriter, int64) bool { return true },
		original: sets.New[types.UID](), evicted: sets.New[types.UID](), ready: sets.New[types.UID](), missing: map[string]int{},
	}
	r.kubeconfig = plane.Proxy(t, func(w http.ResponseWriter, request *http.Request, server http.Handler) {
		if !strings.HasSuffix(request.URL.Path, "/eviction") || r.onEviction(w, r.evictions.Add(1)) {
			server.ServeHTTP(w, request)
		}
	})
	return r
}

func (r *rebalancing) loadFleet(scheduler string) {
	fleet := NewFleet(uint64(r.seed), *fleetNodes, 8)
	held := Pod("held").Labels("app=held").Annotation(kinds.SafeToEvict, "false")
	fleet.AddDeployment("held", held, 0, 1)
	r.load(fleet.Objects(), scheduler)
}

// load creates pods before their owners, which then adopt them, and starts to watch.
func (r *rebalancing) load(objects []metav1.Object, scheduler string) {
	r.empty()
	r.create(&v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: r.namespace}})
	for _, kind := range []string{kinds.Node, kinds.Pod, kinds.DaemonSet, kinds.ReplicaSet, kinds.Deployment, "PodDisruptionBudget"} {
		for _, obj := range objects {
			if kinds.Of(obj) == kind {
				r.create(asNew(obj.(client.Object), scheduler))
			}
		}
		r.settle(briefly)
	}
	for _, pod := range r.pods() {
		r.original.Insert(pod.UID)
		if isReady(pod) {
			r.ready.Insert(pod.UID)
		}
	}
	watch := Must(r.podInformer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(obj any) { r.inspect(obj.(*v1.Pod)) },
		UpdateFunc: func(_, obj any) { r.inspect(obj.(*v1.Pod)) },
	}))
	r.t.Cleanup(func() { r.check(r.podInformer.RemoveEventHandler(watch)) })
}

func asNew(obj client.Object, scheduler string) client.Object {
	obj.SetNamespace("")
	obj.SetUID("")
	obj.SetResourceVersion("")
	obj.SetOwnerReferences(nil)
	if pod, ok := obj.(*v1.Pod); ok {
		pod.Spec.SchedulerName = scheduler
	} else if template := kinds.TemplateOf(obj); template != nil {
		template.Spec.SchedulerName = scheduler
	}
	return obj
}

func (r *rebalancing) inspect(pod *v1.Pod) {
	r.mu.Lock()
	defer r.mu.Unlock()
	app := pod.Labels["app"]
	if !r.original.Has(pod.UID) && hasCondition(pod, v1.PodScheduled, v1.ConditionFalse) {
		r.t.Errorf("the replacement %s is %s", pod.Name, testcluster.Fate(pod))
	}
	if pod.DeletionTimestamp != nil {
		r.evicted.Insert(pod.UID)
		if !r.original.Has(pod.UID) || strings.HasPrefix(app, "held") {
			r.t.Errorf("%s was evicted, although it is held or has moved already", pod.Name)
		}
	}
	serves := isActive(pod) && isReady(pod)
	switch {
	case serves && !r.ready.Has(pod.UID):
		r.ready.Insert(pod.UID)
		r.missing[app]--
	case !serves && r.ready.Has(pod.UID):
		r.ready.Delete(pod.UID)
		r.missing[app]++
		if r.missing[app] > r.allowance(app) {
			r.t.Errorf("%d pods of %s are down at once", r.missing[app], app)
		}
	}
}

// allowance is how many of an app's pods can be down: what its budget allows, or one.
func (r *rebalancing) allowance(app string) int {
	if budget, ok, _ := r.budgetStore.GetByKey(r.namespace + "/" + app); ok {
		return budget.(*policyv1.PodDisruptionBudget).Spec.MaxUnavailable.IntValue()
	}
	return 1
}

func (r *rebalancing) moved() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.evicted)
}

func runBerth(t *testing.T, args ...string) testcluster.Process {
	t.Helper()
	return testcluster.Run(t, Must(os.Executable()), args...)
}

func (r *rebalancing) args(more ...string) []string {
	return append([]string{"rebalance", "--kubeconfig", r.kubeconfig, "--evict-single-replicas", "-o", "json"}, more...)
}

func (r *rebalancing) plan(flags ...string) (plan rebalance.Plan) {
	r.check(json.Unmarshal(Must(exec.CommandContext(r.t.Context(), Must(os.Executable()), r.args(flags...)...).Output()), &plan))
	return plan
}

func (r *rebalancing) start(flags ...string) testcluster.Process {
	return runBerth(r.t, r.args(append(flags, "--execute", "--yes")...)...)
}

// startAndPauseAt holds back the answer to one eviction until resume is called, and then refuses it.
func (r *rebalancing) startAndPauseAt(eviction int) testcluster.Process {
	resumed, resume := context.WithCancel(r.t.Context())
	r.resume = resume
	r.onEviction = func(w http.ResponseWriter, count int64) bool {
		if count == int64(eviction) {
			<-resumed.Done()
			testcluster.Refuse(w, http.StatusTooManyRequests, "TooManyRequests")
		}
		return count != int64(eviction)
	}
	berth := r.start()
	r.runKubeletsUntil("an eviction", func() bool { return r.evictions.Load() >= int64(eviction) })
	return berth
}

func (r *rebalancing) runKubeletsUntil(what string, condition func() bool) {
	testcluster.EventuallyWithin(r.t, time.Duration(max(120, 2**fleetNodes))*time.Second, what, func() bool {
		r.runKubelets()
		return condition()
	})
}

func (r *rebalancing) finish(berth testcluster.Process, status int) {
	r.runKubeletsUntil("berth to exit", func() bool { return !berth.Running() })
	r.settle(briefly)
	if got := berth.Status(r.t); got != status {
		r.t.Errorf("berth exited with %d, want %d", got, status)
	}
}

func (r *rebalancing) nodes() []*v1.Node { return stored[*v1.Node](r.nodeStore) }

// podsOn leaves out daemon pods.
func (r *rebalancing) podsOn(node string) (pods []*v1.Pod) {
	isDaemon := func(owner metav1.OwnerReference) bool { return owner.Kind == kinds.DaemonSet }
	for _, pod := range r.pods() {
		if pod.Spec.NodeName == node && !slices.ContainsFunc(pod.OwnerReferences, isDaemon) {
			pods = append(pods, pod)
		}
	}
	return pods
}

// cordonedAndEmpty also fails the test if a node is left cordoned with pods on it.
func (r *rebalancing) cordonedAndEmpty() (names []string) {
	for _, node := range r.nodes() {
		switch {
		case !node.Spec.Unschedulable:
		case r.podsOn(node.Name) != nil:
			r.t.Errorf("%s is still cordoned, and has pods", node.Name)
		default:
			names = append(names, node.Name)
		}
	}
	return names
}

func listWhere(fields string) metav1.ListOptions { return metav1.ListOptions{FieldSelector: fields} }
