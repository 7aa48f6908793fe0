package scheduler_test

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/factory"
	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/engine/gang"
	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/kube/events"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/model/admission"
	"github.com/berth-scheduler/berth/internal/planner/plan"
	"github.com/berth-scheduler/berth/internal/scheduler"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
	"github.com/berth-scheduler/berth/policy"
)

var agreementSeeds = flag.Uint64("agreement.seeds", 60, "how many seeds TestAPlanAgreesWithTheLiveLoop tries")

const relaxingPolicy = `
extends: DefaultProvider
predicates:
- {name: FastDisk, relaxAfter: 1h, argument: {cel: {expression: "'fast' in node.metadata.labels", when: "'picky' in pod.metadata.labels"}}}
- {name: Few, relaxAfter: 2h, argument: {cel: {expression: "peers.countOn(node) < 1"}}}
`

// An ending is where each pod that had no node has got one, and which pods have been evicted.
type ending struct {
	Nodes   map[string]string
	Victims sets.Set[string]
}

// The seed is the subtest's name, so -run replays a failure.
func TestAPlanAgreesWithTheLiveLoop(t *testing.T) {
	p, err := policy.Read("policy", strings.NewReader(relaxingPolicy))
	if err != nil {
		t.Fatal(err)
	}
	profile := Must(factory.NewRegistry().Build(p))
	var victims, waivers, pending int
	for seed := range *agreementSeeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				planner := plan.Planner{ProfileOf: func(*v1.Pod) *algorithm.Profile { return profile }, Seed: seed}
				result := Must(planner.Simulate(t.Context(), crowdedCluster(seed), plan.Changes{}))
				planned := ending{map[string]string{}, sets.New[string]()}
				for _, placed := range result.Placed {
					planned.Nodes[placed.Pod] = placed.Node
					waivers += len(placed.Waived)
				}
				for _, victim := range result.Preempted {
					planned.Victims.Insert(victim.Pod)
				}
				victims += len(planned.Victims)
				pending += len(result.Pending)
				if diff := cmp.Diff(runLive(t, crowdedCluster(seed), profile, seed), planned); diff != "" {
					t.Errorf("-live +plan:\n%s", diff)
				}
			})
		})
	}
	if *agreementSeeds > 1 && min(victims, waivers, pending) == 0 {
		t.Errorf("the seeds had %d victims, %d relaxed rules and %d pods left pending; want some of each", victims, waivers, pending)
	}
}

// crowdedCluster has more pods than room. None has a controller, so victims do not come back.
func crowdedCluster(seed uint64) *inventory.Inventory {
	r := NewRandom(seed, 6)
	objects := []Object{Class("local", ""), Class("zonal", "csi.example.com"), GPUs()}
	for i := range r.Nodes {
		name := fmt.Sprint("n", i)
		drivers := CSINode(name, "csi.example.com", 3).With(func(n *storagev1.CSINode) {
			n.Spec.Drivers[0].TopologyKeys = []string{v1.LabelTopologyZone}
		})
		node := Node(name).Zone(Pick(r, "x", "y")).Labels(Pick(r, "slow=yes", "slow=yes", "fast=yes"))
		objects = append(objects, node, drivers, Devices(name, 1), Volume("disk-"+name, "local", "1Gi", name))
		for j := range r.IntN(4) {
			objects = append(objects, Pod(fmt.Sprint("running-", i, "-", j)).Requests("cpu=1").Priority(r.Int32N(3)).On(name))
		}
	}
	for i := range 8 {
		objects = append(objects, Claim(fmt.Sprint("data-", i), Pick(r, "local", "zonal"), "1Gi"))
	}
	for i := range 16 {
		name := fmt.Sprint("new-", i)
		pod := Pod(name).Labels("app=" + Pick(r, "web", "db", "cache")).Requests(Pick(r, "cpu=500m", "cpu=1", "cpu=2")).Priority(r.Int32N(4))
		switch r.IntN(8) {
		case 0, 1:
			pod = pod.Mounts(fmt.Sprint("data-", r.IntN(8)))
		case 2:
			objects = append(objects, DeviceClaim(name, 1))
			pod = pod.Uses(name)
		case 3:
			pod = pod.Labels("picky=yes")
		case 4:
			pod = pod.Near(Required, Term(v1.LabelTopologyZone, "app=db"))
		}
		objects = append(objects, pod)
	}

	inv := inventory.New(clock.RealClock{}, func(*v1.Pod) bool { return true })
	intake := admission.NewLoader(inv)
	for _, obj := range objects {
		intake.Add(obj.Object().(kinds.Object))
	}
	intake.Close(inventory.Coverage{Listed: true})
	return inv
}

// A slowCluster is an API server and its controllers, on a synctest clock. It is as slow as
// a plan takes a cluster to be. Claims are bound after a millisecond. Statuses are written
// half way through each minute, so that evictions start then, and victims end 20 s later.
type slowCluster struct {
	scheduler *scheduler.Scheduler
	began     time.Time

	mu      sync.Mutex
	inv     *inventory.Inventory
	written []kinds.Object
	leaving []*v1.Pod
	ending  ending
}

func runLive(t *testing.T, inv *inventory.Inventory, profile *algorithm.Profile, seed uint64) ending {
	c := &slowCluster{inv: inv, began: time.Now(), ending: ending{map[string]string{}, sets.New[string]()}}
	c.scheduler = scheduler.New(scheduler.Config{
		Profiles: scheduler.Profiles{"berth": profile}, Cluster: engine.NewCluster(clock.RealClock{}), API: c,
		Clock: clock.RealClock{}, Log: slog.New(slog.DiscardHandler), Seed: func() uint64 { return seed },
		InitialBackoff: time.Second, MaxBackoff: time.Minute, BindTimeout: time.Minute,
	})
	for _, kind := range kinds.All() {
		c.watch(kind.Kind)
	}
	for _, pod := range inventory.Objects(inv.Pods("", func(*inventory.Pod) bool { return true })) {
		c.scheduler.Set(pod)
		c.scheduler.SetUnassigned(pod)
	}
	c.scheduler.PostponeBatch()
	go c.scheduler.Run(t.Context(), t.Context())

	<-time.After(50 * time.Second)
	for time.Since(c.began) < 3*time.Hour {
		c.act(func() {
			for _, victim := range c.leaving {
				c.scheduler.Delete(victim)
			}
			c.leaving = nil
		})
		<-time.After(time.Minute)
	}
	return c.ending
}

func (c *slowCluster) watch(kind string) {
	for _, obj := range c.inv.Objects(kind, "") {
		c.scheduler.Set(obj)
	}
}

// act makes changes while the scheduler is asleep. No two calls may be made at the same time.
func (c *slowCluster) act(changes func()) {
	synctest.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.scheduler.AtOnce(changes)
}

func (c *slowCluster) Write(_ context.Context, _ *v1.Pod, reserved []metav1.Object) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.written == nil {
		time.AfterFunc(time.Millisecond, func() { c.act(c.bindClaims) })
	}
	for _, obj := range reserved {
		c.inv.Set(obj.(kinds.Object))
		c.scheduler.Set(obj)
		c.written = append(c.written, obj.(kinds.Object))
	}
	return nil
}

func (c *slowCluster) bindClaims() {
	for _, obj := range c.written {
		admission.CompleteBinding(c.inv, obj)
	}
	c.written = nil
	c.watch("PersistentVolume")
	c.watch("PersistentVolumeClaim")
}

func (c *slowCluster) Bind(_ context.Context, _ *algorithm.Profile, pod *v1.Pod, node string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	bound := pod.DeepCopy()
	bound.Spec.NodeName = node
	c.inv.Set(bound)
	c.scheduler.Set(bound)
	c.ending.Nodes[algorithm.IDOf(pod).String()] = node
	return nil
}

func (c *slowCluster) SetStatus(_ context.Context, pod *v1.Pod, condition *v1.PodCondition, nominated string) error {
	second := time.Since(c.began) % time.Minute
	<-time.After((90*time.Second - second) % time.Minute)
	pod = pod.DeepCopy()
	pod.Status.NominatedNodeName = nominated
	if condition != nil {
		pod.Status.Conditions = []v1.PodCondition{*condition}
	}
	c.scheduler.SetUnassigned(pod)
	return nil
}

func (c *slowCluster) Evict(_ context.Context, id algorithm.PodID) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.leaving = append(c.leaving, c.inv.Pod(id.Namespace, id.Name).Object())
	c.ending.Victims.Insert(id.String())
	delete(c.ending.Nodes, id.String())
	return nil
}

func (c *slowCluster) Pod(_ context.Context, id algorithm.PodID) (*v1.Pod, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.inv.Pod(id.Namespace, id.Name).Object(), nil
}

// Nothing fails in this cluster, so there is nothing to undo.
func (*slowCluster) Reread(context.Context, []metav1.Object) error             { return nil }
func (*slowCluster) Unreserve(context.Context, *v1.Pod, []metav1.Object) error { return nil }
func (*slowCluster) Reset(context.Context, []metav1.Object) error              { return nil }
func (*slowCluster) Record(context.Context, events.Event) error                { return nil }

func (*slowCluster) SetGroupStatus(context.Context, metav1.Object, gang.Status) error { return nil }
