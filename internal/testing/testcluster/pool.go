package testcluster

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

// A Pool lets the tests of a package take turns on control planes, which are slow to start.
// The zero value is ready for use. TestMain must run the tests through [Pool.Run].
type Pool struct {
	mu   sync.Mutex
	idle []*pooled
}

// Run runs the tests, stops the pool's control planes, and returns the exit status.
func (p *Pool) Run(m *testing.M) int {
	status := m.Run()
	for _, c := range p.idle {
		if err := c.stop(); err != nil {
			fmt.Fprintln(os.Stderr, "stopping a control plane:", err)
			status = 1
		}
	}
	return status
}

// Borrow is like [Start], but reuses the control plane of a test that has passed, after deleting
// every object that the test left. No other test has the cluster until this one ends.
//
// A test that restarts the server, or changes the objects that the server itself made, must use [Start].
func (p *Pool) Borrow(t testing.TB) *Cluster {
	t.Helper()
	programs := folderOf(t, Current)
	c := p.takeIdle()
	isNew := c == nil
	if isNew {
		c = startPooled(t, programs)
	}
	t.Cleanup(func() { p.giveBack(t, c) })
	cluster := connect(t, c.env)
	if isNew {
		c.recordBuiltIns(t, cluster)
	} else {
		c.reset(t, cluster)
	}
	return cluster
}

func (p *Pool) takeIdle() *pooled {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == 0 {
		return nil
	}
	c := p.idle[0]
	p.idle = p.idle[1:]
	return c
}

// giveBack does not keep the cluster of a test that failed, so that one failure causes no others.
func (p *Pool) giveBack(t testing.TB, c *pooled) {
	if t.Failed() || t.Skipped() {
		check(t, c.stop())
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, c)
}

// pooled is a control plane that outlasts the test that started it.
type pooled struct {
	env      *envtest.Environment
	certDir  string
	builtIns sets.Set[types.UID]
}

func startPooled(t testing.TB, programs string) *pooled {
	t.Helper()
	certDir, err := os.MkdirTemp("", "berth-testcluster-") //nolint:usetesting // it must outlast the test
	check(t, err)
	c := &pooled{env: ControlPlane(programs, certDir), certDir: certDir, builtIns: sets.New[types.UID]()}
	if _, err := c.env.Start(); err != nil {
		t.Fatal(errors.Join(err, os.RemoveAll(certDir)))
	}
	return c
}

func (c *pooled) stop() error {
	return errors.Join(c.env.Stop(), os.RemoveAll(c.certDir))
}

func (c *pooled) recordBuiltIns(t testing.TB, cluster *Cluster) {
	t.Helper()
	for _, obj := range listEverything(t, cluster) {
		c.builtIns.Insert(obj.UID)
	}
}

// isBuiltIn also knows the objects that the server made after it had reported itself ready.
func (c *pooled) isBuiltIn(obj storedObject) bool {
	isByServer := len(obj.ManagedFields) == 1 && obj.ManagedFields[0].Manager == "kube-apiserver"
	return isByServer || c.builtIns.Has(obj.UID)
}

// reset deletes objects until a list of every kind finds only the built-in ones.
func (c *pooled) reset(t testing.TB, cluster *Cluster) {
	t.Helper()
	Eventually(t, "the last test's objects to go", func() bool {
		leftovers := slices.DeleteFunc(listEverything(t, cluster), c.isBuiltIn)
		for _, obj := range leftovers {
			forceDelete(t, cluster, obj)
		}
		return len(leftovers) == 0
	})
}

// A storedObject is an object of any kind, with the client for its resource and namespace.
type storedObject struct {
	metav1.ObjectMeta
	client      metadata.ResourceInterface
	isNamespace bool
}

// listEverything returns the namespaces last, since nothing in a namespace can be changed once it has gone.
func listEverything(t testing.TB, cluster *Cluster) []storedObject {
	t.Helper()
	served, err := cluster.Client.Discovery().ServerPreferredResources()
	check(t, err)
	deletable := discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "delete"}}, served)
	resources, err := discovery.GroupVersionResources(deletable)
	check(t, err)
	delete(resources, schema.GroupVersionResource{Group: "events.k8s.io", Version: "v1", Resource: "events"}) // the core group has them too

	config := rest.CopyConfig(cluster.Config)
	config.WarningHandler = rest.NoWarnings{} // of deprecated kinds
	anyKind, err := metadata.NewForConfig(config)
	check(t, err)

	var objects, namespaces []storedObject
	for resource := range resources {
		list, err := anyKind.Resource(resource).List(t.Context(), metav1.ListOptions{})
		check(t, err)
		for _, item := range list.Items {
			obj := storedObject{item.ObjectMeta, anyKind.Resource(resource).Namespace(item.Namespace), resource.Resource == "namespaces"}
			if obj.isNamespace {
				namespaces = append(namespaces, obj)
			} else {
				objects = append(objects, obj)
			}
		}
	}
	return append(objects, namespaces...)
}

// forceDelete stands in for the controllers that would remove an object's finalizers.
func forceDelete(t testing.TB, cluster *Cluster, obj storedObject) {
	t.Helper()
	if len(obj.Finalizers) > 0 {
		patch := []byte(`{"metadata": {"finalizers": null}}`)
		_, err := obj.client.Patch(t.Context(), obj.Name, types.MergePatchType, patch, metav1.PatchOptions{})
		check(t, client.IgnoreNotFound(err))
	}
	options := metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), PropagationPolicy: new(metav1.DeletePropagationBackground)}
	check(t, client.IgnoreNotFound(obj.client.Delete(t.Context(), obj.Name, options)))
	if obj.isNamespace {
		finalizeNamespace(t, cluster, obj.Name)
	}
}

func finalizeNamespace(t testing.TB, cluster *Cluster, name string) {
	t.Helper()
	namespaces := cluster.Client.CoreV1().Namespaces()
	namespace, err := namespaces.Get(t.Context(), name, metav1.GetOptions{})
	if err == nil {
		namespace.Spec.Finalizers = nil
		_, err = namespaces.Finalize(t.Context(), namespace, metav1.UpdateOptions{})
	}
	check(t, client.IgnoreNotFound(err))
}
