package scheduler

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/prometheus/client_golang/prometheus"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/algorithm/predicates"
	"github.com/berth-scheduler/berth/algorithm/priorities"
	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/engine/gang"
	"github.com/berth-scheduler/berth/internal/kube"
	"github.com/berth-scheduler/berth/internal/kube/events"
	"github.com/berth-scheduler/berth/internal/rules/devices"
	"github.com/berth-scheduler/berth/internal/rules/volumes"
	"github.com/berth-scheduler/berth/internal/testing/fixture"
)

var (
	errRefused = apierrors.NewForbidden(v1.Resource("pods"), "p", errors.New("a webhook said no"))
	errBroken  = apierrors.NewInternalError(errors.New("etcd is away"))
)

// A server is an API server in memory, with a scheduler watching it. It lives in
// a synctest bubble, so time passes only when a test says so.
type server struct {
	t       *testing.T
	s       *Scheduler
	began   time.Time
	metrics *prometheus.Registry

	// Hooks run before a call takes effect, and fail it by returning an error.
	onBind  func(call int, node string) error
	onRead  func(call int) error
	onPatch func(call int) error
	onEvict func(call int) error
	onWrite func(call int) error
	// onJudge runs as a predicate, at the start of each attempt.
	onJudge func(call int) (algorithm.Filter, error)

	mu                   sync.Mutex
	pods                 map[string]*v1.Pod
	version              int
	assigned, unassigned stream

	callsMu sync.Mutex // apart from mu, since a predicate takes it under the cluster's lock
	calls   calls
}

type calls struct {
	binds          []string // "pod>node"
	bindAt, readAt []time.Duration
	patches        int
	events         []string // "pod reason"
	judged         []string
	evictions      []string
	phases         []gang.Phase
	writes         []string // "pod" or, for undoing one, "-pod"
}

// A stream is one watch, which a test can hold back.
type stream struct {
	held    bool
	backlog []func()
}

func (w *stream) send(event func()) {
	w.backlog = append(w.backlog, event)
	if !w.held {
		for _, event := range w.backlog {
			event()
		}
		w.backlog = nil
	}
}

// scenario runs a test against a server whose scheduler starts at the first call of start.
func scenario(t *testing.T, test func(*server)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		api := &server{t: t, began: time.Now(), metrics: prometheus.NewRegistry(), pods: map[string]*v1.Pod{}}
		api.s = New(Config{
			API: api, Cluster: engine.NewCluster(clock.RealClock{}), Metrics: api.metrics,
			Clock: clock.RealClock{}, Log: slog.New(slog.DiscardHandler),
			InitialBackoff: time.Second, MaxBackoff: time.Minute, BindTimeout: 10 * time.Minute,
			Profiles: Profiles{"berth": {
				Predicates: []algorithm.NamedPredicate{
					{Name: "Hook", Predicate: api},
					{Name: "Taints", Predicate: predicates.Taints{}},
					{Name: "Resources", Predicate: predicates.Resources{}},
					{Name: "Spread", Predicate: predicates.TopologySpread{}},
					{Name: "Affinity", Predicate: predicates.PodAffinity{}},
					{Name: "Volumes", Predicate: volumes.Binding{}},
					{Name: "Devices", Predicate: devices.NewClaims()},
				},
				Priorities: []algorithm.WeightedPriority{{Name: "Least", Weight: 1, Priority: priorities.LeastRequested{}}},
			}},
		})
		test(api)
	})
}

// start creates the objects, and then runs the scheduler until it is idle.
func (api *server) start(objects ...fixture.Object) {
	api.create(objects...)
	go api.s.Run(api.t.Context(), api.t.Context())
	synctest.Wait()
}

// pass lets time go by on the bubble's clock.
func (api *server) pass(d time.Duration) {
	<-time.After(d)
	synctest.Wait()
}

// create stores objects. A pod gets a new UID, and replaces any namesake.
func (api *server) create(objects ...fixture.Object) {
	for _, builder := range objects {
		pod, isPod := builder.Object().(*v1.Pod)
		if !isPod {
			api.s.Set(builder.Object())
			continue
		}
		api.remove(pod.Name)
		api.mu.Lock()
		pod.UID = types.UID("uid-" + strconv.Itoa(api.version))
		api.store(pod.Name, pod)
		api.mu.Unlock()
	}
}

func (api *server) edit(name string, change func(*v1.Pod)) {
	api.mu.Lock()
	defer api.mu.Unlock()
	pod := api.pods[name].DeepCopy()
	change(pod)
	api.store(name, pod)
}

func (api *server) remove(name string) {
	api.mu.Lock()
	defer api.mu.Unlock()
	api.store(name, nil)
}

// store writes or deletes a pod, and tells the two watches what their field selectors show of that.
func (api *server) store(name string, pod *v1.Pod) {
	old := api.pods[name]
	api.version++
	if pod != nil {
		pod.ResourceVersion = strconv.Itoa(api.version)
	}
	api.pods[name] = pod
	shows := func(p *v1.Pod, assigned bool) bool {
		return p != nil && !engine.Finished(p) && (p.Spec.NodeName != "") == assigned
	}
	if shows(pod, false) {
		api.unassigned.send(func() { api.s.SetUnassigned(pod) })
	} else if shows(old, false) {
		api.unassigned.send(func() { api.s.DeleteUnassigned(algorithm.IDOf(old)) })
	}
	if shows(pod, true) {
		api.assigned.send(func() { api.s.Set(pod) })
	} else if shows(old, true) {
		api.assigned.send(func() { api.s.Delete(old) })
	}
	if pod != nil {
		api.s.SetSucceeded(pod) // its watch has no order with the others, so this comes first
	}
}

func (api *server) hold(w *stream, held bool) {
	api.mu.Lock()
	defer api.mu.Unlock()
	w.held = held
	w.send(func() {})
}

// seen returns the calls so far, once the scheduler is idle.
func (api *server) seen() calls {
	synctest.Wait()
	return api.note(func(*calls) {})
}

// note records a call, and returns all of them.
func (api *server) note(record func(*calls)) calls {
	api.callsMu.Lock()
	defer api.callsMu.Unlock()
	record(&api.calls)
	return api.calls
}

func (api *server) Filter(_ context.Context, p *algorithm.Pod, _ *algorithm.View) (algorithm.Filter, error) {
	call := len(api.note(func(c *calls) { c.judged = append(c.judged, p.Name) }).judged)
	if api.onJudge != nil {
		return api.onJudge(call)
	}
	return algorithm.Filter{}, nil
}

func (api *server) Bind(_ context.Context, _ *algorithm.Profile, pod *v1.Pod, node string) error {
	id := algorithm.IDOf(pod)
	call := len(api.note(func(c *calls) {
		c.binds, c.bindAt = append(c.binds, id.Name+">"+node), append(c.bindAt, time.Since(api.began))
	}).binds)
	if api.onBind != nil {
		if err := api.onBind(call, node); err != nil {
			return err
		}
	}
	return api.land(id, node)
}

// land is the server's side of a Binding.
func (api *server) land(id algorithm.PodID, node string) error {
	return api.write(id, func(pod *v1.Pod) bool {
		ok := pod.UID == id.UID && pod.Spec.NodeName == "" && pod.DeletionTimestamp == nil
		pod.Spec.NodeName, pod.Status.Conditions = node, []v1.PodCondition{{Type: v1.PodScheduled, Status: v1.ConditionTrue}}
		return ok
	})
}

func (api *server) write(id algorithm.PodID, change func(*v1.Pod) (allowed bool)) error {
	api.mu.Lock()
	defer api.mu.Unlock()
	pod := api.pods[id.Name].DeepCopy()
	switch {
	case pod == nil:
		return apierrors.NewNotFound(v1.Resource("pods"), id.Name)
	case !change(pod):
		return apierrors.NewConflict(v1.Resource("pods"), id.Name, errors.New("it has changed"))
	}
	api.store(id.Name, pod)
	return nil
}

func (api *server) Pod(_ context.Context, id algorithm.PodID) (*v1.Pod, error) {
	call := len(api.note(func(c *calls) { c.readAt = append(c.readAt, time.Since(api.began)) }).readAt)
	if api.onRead != nil {
		if err := api.onRead(call); err != nil {
			return nil, err
		}
	}
	if pod := api.pod(id.Name); pod != nil {
		return pod, nil
	}
	return nil, apierrors.NewNotFound(v1.Resource("pods"), id.Name)
}

func (api *server) SetStatus(_ context.Context, from *v1.Pod, condition *v1.PodCondition, nominated string) error {
	call := api.note(func(c *calls) { c.patches++ }).patches
	if api.onPatch != nil {
		if err := api.onPatch(call); err != nil {
			return err
		}
	}
	return api.write(algorithm.IDOf(from), func(pod *v1.Pod) bool {
		pod.Status.NominatedNodeName = nominated
		if condition != nil {
			pod.Status.Conditions = []v1.PodCondition{*condition}
		}
		return pod.ResourceVersion == from.ResourceVersion
	})
}

func (api *server) SetGroupStatus(_ context.Context, _ metav1.Object, st gang.Status) error {
	api.note(func(c *calls) { c.phases = append(c.phases, st.Phase) })
	return nil
}

// Evict leaves the pod terminating, until the test removes it.
func (api *server) Evict(_ context.Context, id algorithm.PodID) error {
	call := len(api.note(func(c *calls) { c.evictions = append(c.evictions, id.Name) }).evictions)
	if api.onEvict != nil {
		if err := api.onEvict(call); err != nil {
			return err
		}
	}
	return api.write(id, func(pod *v1.Pod) bool {
		pod.DeletionTimestamp = &metav1.Time{Time: time.Now()}
		pod.Status.Conditions = []v1.PodCondition{{
			Type: v1.DisruptionTarget, Status: v1.ConditionTrue, Reason: v1.PodReasonPreemptionByScheduler,
		}}
		return true
	})
}

func (api *server) Write(_ context.Context, pod *v1.Pod, reserved []metav1.Object) error {
	call := len(api.note(func(c *calls) { c.writes = append(c.writes, pod.Name) }).writes)
	if api.onWrite != nil {
		if err := api.onWrite(call); err != nil {
			return err
		}
	}
	return api.Reset(api.t.Context(), reserved)
}

func (api *server) Reread(context.Context, []metav1.Object) error { return nil }

func (api *server) Unreserve(_ context.Context, pod *v1.Pod, _ []metav1.Object) error {
	api.note(func(c *calls) { c.writes = append(c.writes, "-"+pod.Name) })
	return nil
}

func (api *server) Reset(_ context.Context, objects []metav1.Object) error {
	for _, obj := range objects {
		api.s.Set(obj)
	}
	return nil
}

func (api *server) Record(_ context.Context, e events.Event) error {
	api.note(func(c *calls) { c.events = append(c.events, e.About.Name+" "+e.Reason) })
	return nil
}

func (api *server) pod(name string) *v1.Pod {
	api.mu.Lock()
	defer api.mu.Unlock()
	return api.pods[name]
}

// want checks where a pod is: on a node, or else "reason: message" of its condition.
func (api *server) want(name, want string) {
	api.t.Helper()
	synctest.Wait()
	pod := api.pod(name)
	got := pod.Spec.NodeName
	if c := kube.Unscheduled(pod); c != nil {
		got += c.Reason + ": " + c.Message
	}
	if got != want {
		api.t.Errorf("after %v, %s is %q; want %q", time.Since(api.began), name, got, want)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// first fails the first n calls.
func first(n, call int, err error) error {
	if call <= n {
		return err
	}
	return nil
}

// wantTracked checks how many pods the scheduler still has a record of.
func (api *server) wantTracked(want int) {
	api.t.Helper()
	synctest.Wait()
	api.s.mu.Lock()
	defer api.s.mu.Unlock()
	got := len(api.s.entries)
	waiting := len(api.s.queue.heap) + len(api.s.unschedulablePods.entries)
	if got != want || waiting > want {
		api.t.Errorf("%d pods are tracked, %d of them waiting; want %d", got, waiting, want)
	}
}

func (api *server) profile() *algorithm.Profile { return (*api.s.profiles.Load())["berth"] }
