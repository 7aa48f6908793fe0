package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	typedv1 "k8s.io/client-go/kubernetes/typed/core/v1"
	typedresourcev1 "k8s.io/client-go/kubernetes/typed/resource/v1"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-scheduler/berth/hack/bench/scene"
	"github.com/berth-scheduler/berth/internal/testing/testcluster"
)

// A plane is a running etcd and kube-apiserver.
type plane struct {
	kubernetes.Interface
	generic client.Client
	dir     string // for files that last as long as it does
}

func (p plane) kubeconfig() string         { return filepath.Join(p.dir, "kubeconfig") }
func (p plane) pods() typedv1.PodInterface { return p.CoreV1().Pods(metav1.NamespaceDefault) }

func (p plane) volumeClaims() typedv1.PersistentVolumeClaimInterface {
	return p.CoreV1().PersistentVolumeClaims(metav1.NamespaceDefault)
}

func (p plane) deviceClaims() typedresourcev1.ResourceClaimInterface {
	return p.ResourceV1().ResourceClaims(metav1.NamespaceDefault)
}

// sharedDevices is on by default from 1.36.
const sharedDevices = "DRAConsumableCapacity=true"

// onPlane runs a control plane, with etcd's data in the given folder, for as long as work takes.
func (b *bench) onPlane(data string, work func(plane) error) (err error) {
	if b.programs == "" {
		return errors.New("this needs Kubernetes' own programs: run make bench with micromamba on the PATH, " +
			"or set " + testcluster.Current + " to their folder")
	}
	var p plane
	p.dir, err = os.MkdirTemp(b.scratch, "plane")
	if err != nil {
		return err
	}
	env := testcluster.ControlPlane(b.programs, p.dir)
	env.ControlPlane.Etcd.DataDir = data
	env.ControlPlane.APIServer.Configure().Set("feature-gates", sharedDevices)
	if _, err := env.Start(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, env.Stop()) }()
	if err := os.WriteFile(p.kubeconfig(), env.KubeConfig, 0o600); err != nil {
		return err
	}
	if err := p.connect(p.kubeconfig()); err != nil {
		return err
	}
	return work(p)
}

func (p *plane) connect(kubeconfig string) error {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return err
	}
	config.QPS = -1
	config.ContentType = runtime.ContentTypeProtobuf
	p.Interface, err = kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	p.generic, err = client.New(config, client.Options{})
	return err
}

// stored returns a folder of etcd's data with the scene in it. Storing one takes longer than a race, so it is done once.
func (b *bench) stored(ctx context.Context, name string, s *scene.Scene) (string, error) {
	folder := filepath.Join(cmp.Or(b.keep, b.scratch), name)
	if _, err := os.Stat(folder); err == nil {
		return folder, nil
	}
	unfinished := folder + ".part"
	if err := errors.Join(os.RemoveAll(unfinished), b.onPlane(unfinished, func(p plane) error { return p.store(ctx, s) })); err != nil {
		return "", err
	}
	return folder, os.Rename(unfinished, folder)
}

func (p plane) store(ctx context.Context, s *scene.Scene) error {
	return errors.Join(
		createAll(ctx, s.Nodes, p.CoreV1().Nodes().Create),
		createAll(ctx, s.Owners, p.AppsV1().ReplicaSets(metav1.NamespaceDefault).Create),
		parallel(ctx, len(s.Others), func(ctx context.Context, i int) error { return p.createWithStatus(ctx, s.Others[i]) }),
		createAll(ctx, s.Running, p.pods().Create),
		createAll(ctx, s.Pending, p.pods().Create))
}

func (p plane) createWithStatus(ctx context.Context, obj client.Object) error {
	created := obj.DeepCopyObject().(client.Object)
	if err := p.generic.Create(ctx, created); err != nil {
		return err
	}
	switch created := created.(type) {
	case *v1.PersistentVolume:
		created.Status = obj.(*v1.PersistentVolume).Status
	case *policyv1.PodDisruptionBudget:
		created.Status = obj.(*policyv1.PodDisruptionBudget).Status
	default:
		return nil
	}
	return p.generic.Status().Update(ctx, created)
}

func (p plane) listPods(ctx context.Context) (pods []*v1.Pod, err error) {
	list, err := p.pods().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for i := range list.Items {
		pods = append(pods, &list.Items[i])
	}
	return pods, nil
}

func createAll[T any](ctx context.Context, objects []T, create func(context.Context, T, metav1.CreateOptions) (T, error)) error {
	return parallel(ctx, len(objects), func(ctx context.Context, i int) error {
		return errorOf(create(ctx, objects[i], metav1.CreateOptions{}))
	})
}

const inParallel = 32

// parallel makes n calls, inParallel at a time, and stops at the first error.
func parallel(ctx context.Context, n int, do func(context.Context, int) error) error {
	group, calls := errgroup.WithContext(ctx)
	group.SetLimit(inParallel)
	for i := range n {
		if calls.Err() != nil {
			break
		}
		group.Go(func() error { return do(calls, i) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}

func errorOf[T any](_ T, err error) error { return err }

// awaitEvents waits until the server has stored so many events. A watch would add to its load.
func (p plane) awaitEvents(ctx context.Context, wanted int) error {
	return wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		page, err := p.EventsV1().Events(metav1.NamespaceDefault).List(ctx, metav1.ListOptions{Limit: 1})
		return err == nil && int(ptr.Deref(page.RemainingItemCount, 0))+len(page.Items) >= wanted, err
	})
}
