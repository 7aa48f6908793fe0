package twin_test

import (
	"cmp"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-scheduler/berth/internal/testing/fixture"
	"github.com/berth-scheduler/berth/internal/testing/testcluster"
)

// A controlPlane serves every seed in turn, and is watched throughout.
type controlPlane struct {
	*testcluster.Cluster
	generic client.Client

	podInformer                                           cache.SharedIndexInformer
	budgetStore                                           cache.Store
	stores                                                []cache.Store
	podStore, nodeStore, claimStore, jobStore, quotaStore cache.Store
	// events counts the changes to all watched objects, and podEvents those to pods.
	events, podEvents atomic.Int64
}

func startControlPlane(t *testing.T) *controlPlane {
	t.Helper()
	cluster := testcluster.Start(t, "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition,StorageObjectInUseProtection")
	const controllers = "deployment,replicaset,statefulset,daemonset,job,disruption,resourcequota," +
		"persistentvolume-binder,taint-eviction-controller"
	cluster.RunControllers(t, controllers, "--kube-api-burst=1000", "--resource-quota-sync-period=1s")
	testcluster.RunKubeScheduler(t, testcluster.Current, "--kubeconfig", cluster.Kubeconfig, "--kube-api-qps=1000", "--kube-api-burst=1000")
	cluster.Create(t, fixture.Class(storageClass, driver))

	c := &controlPlane{Cluster: cluster, generic: fixture.Must(client.New(cluster.Config, client.Options{}))}
	factory := informers.NewSharedInformerFactory(cluster.Client, 0)
	core, apps := factory.Core().V1(), factory.Apps().V1()
	c.podInformer = core.Pods().Informer()
	c.podStore = c.watch(c.podInformer)
	c.nodeStore = c.watch(core.Nodes().Informer())
	c.claimStore = c.watch(core.PersistentVolumeClaims().Informer())
	c.quotaStore = c.watch(core.ResourceQuotas().Informer())
	c.jobStore = c.watch(factory.Batch().V1().Jobs().Informer())
	c.watch(core.PersistentVolumes().Informer())
	c.watch(apps.Deployments().Informer())
	c.watch(apps.ReplicaSets().Informer())
	c.watch(apps.StatefulSets().Informer())
	c.watch(apps.DaemonSets().Informer())
	c.watch(apps.ControllerRevisions().Informer())
	c.budgetStore = c.watch(factory.Policy().V1().PodDisruptionBudgets().Informer())
	countEvents(c.podInformer, &c.podEvents)
	factory.Start(t.Context().Done())
	t.Cleanup(factory.Shutdown)
	factory.WaitForCacheSync(t.Context().Done())
	return c
}

func (c *controlPlane) watch(informer cache.SharedIndexInformer) cache.Store {
	countEvents(informer, &c.events)
	c.stores = append(c.stores, informer.GetStore())
	return informer.GetStore()
}

func countEvents(informer cache.SharedIndexInformer, events *atomic.Int64) {
	fixture.Must(informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(any) { events.Add(1) },
		UpdateFunc: func(_, _ any) { events.Add(1) },
		DeleteFunc: func(any) { events.Add(1) },
	}))
}

// stored returns a store's objects in the order of their names. They must not be changed.
func stored[T client.Object](store cache.Store) (objects []T) {
	for _, obj := range store.List() {
		objects = append(objects, obj.(T))
	}
	slices.SortFunc(objects, func(a, b T) int { return cmp.Compare(a.GetName(), b.GetName()) })
	return objects
}

func (c *controlPlane) pods() []*v1.Pod { return stored[*v1.Pod](c.podStore) }

func (c *controlPlane) objects() (objects []client.Object) {
	for _, store := range c.stores {
		objects = append(objects, stored[client.Object](store)...)
	}
	return objects
}

// A world is the control plane while one seed has it.
type world struct {
	*controlPlane
	t         *testing.T
	seed      int
	namespace string
	// lost are the nodes whose kubelets are silent.
	lost sets.Set[string]
	// crashing are the pods that crash although their image is sound.
	crashing sets.Set[types.UID]
	// newPodsCrash says that every pod which has yet to start will be one of those.
	newPodsCrash bool
	// The stand-ins remember what they have done, since the watch lags.
	started, provisioned sets.Set[types.UID]
}

func newWorld(t *testing.T, plane *controlPlane, seed int) *world {
	t.Helper()
	return &world{
		controlPlane: plane, t: t, seed: seed, namespace: fmt.Sprint("seed-", seed),
		lost: sets.New[string](), crashing: sets.New[types.UID](), started: sets.New[types.UID](), provisioned: sets.New[types.UID](),
	}
}

func (w *world) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

// checkWrite forgives a write that was based on an old copy. The next round has a newer one.
func (w *world) checkWrite(err error) {
	w.t.Helper()
	if !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
		w.check(err)
	}
}

func (w *world) create(objects ...client.Object) {
	for _, obj := range objects {
		w.check(client.NewNamespacedClient(w.generic, w.namespace).Create(w.t.Context(), obj))
	}
}

// empty deletes what the last seed left: owners first, and again whatever their controllers made meanwhile.
func (w *world) empty() {
	owners := func(obj client.Object) bool {
		switch obj.(type) {
		case *appsv1.Deployment, *appsv1.ReplicaSet, *appsv1.StatefulSet, *appsv1.DaemonSet, *batchv1.Job, *policyv1.PodDisruptionBudget:
			return true
		}
		return false
	}
	options := []client.DeleteOption{client.GracePeriodSeconds(0), client.PropagationPolicy(metav1.DeletePropagationBackground)}
	for len(w.objects()) > 0 {
		testcluster.Eventually(w.t, "the last seed's objects to go", func() bool {
			left := w.objects()
			if slices.ContainsFunc(left, owners) {
				left = slices.DeleteFunc(left, func(obj client.Object) bool { return !owners(obj) })
			}
			for _, obj := range left {
				w.checkWrite(w.generic.Delete(w.t.Context(), obj.DeepCopyObject().(client.Object), options...))
			}
			return len(left) == 0
		})
		w.settle(briefly)
	}
}

func (w *world) build(s *scenario) {
	w.create(&v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.namespace}})
	for _, n := range s.nodes {
		w.create(n.object())
	}
	for _, wl := range s.workloads {
		w.create(wl.objects()...)
		if wl.kind == daemonSet {
			w.settle(briefly) // its pods are on a node before any others
		}
	}
	w.settleUnless(func() bool { return w.observe(s).isComplete() })
	for _, wl := range s.workloads {
		if wl.oneCrashes {
			w.crashFirstPod(wl)
		}
	}
	if s.quota != "" {
		w.create(newQuota(s, w.pods()))
	}
}

func (w *world) crashFirstPod(wl *workload) {
	for _, pod := range w.pods() {
		if pod.Labels["app"] == wl.name && hasStarted(pod) {
			w.crashing.Insert(pod.UID)
			return
		}
	}
}

func newQuota(s *scenario, pods []*v1.Pod) *v1.ResourceQuota {
	spare := int64(s.spare) * 500
	if s.quota == v1.ResourcePods {
		spare = int64(s.spare) * 1000
	}
	hard := v1.ResourceList{s.quota: *resource.NewMilliQuantity(milliUsed(s.quota, pods)+spare, resource.DecimalSI)}
	return &v1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: "quota"}, Spec: v1.ResourceQuotaSpec{Hard: hard}}
}
