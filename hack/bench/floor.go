package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/storage/volume"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-scheduler/berth/hack/bench/scene"
)

const floorRole = "be-floor"

// serveFloor finds the API server's limit. It decides nothing, and does only what any
// scheduler must: it binds round-robin, writes the events and watches what it writes.
// For a pod with a priority it first makes the writes of evicting the node's pod, and
// for one with a claim those of giving that a volume or devices.
func serveFloor(ctx context.Context, kubeconfig string) error {
	var f floorScheduler
	if err := f.connect(kubeconfig); err != nil {
		return err
	}
	if err := f.list(ctx); err != nil {
		return err
	}
	w, err := f.watch(ctx)
	if err != nil {
		return err
	}
	go w.pods.drain()
	go w.volumes.drain()
	go w.deviceClaims.drain()

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return parallel(ctx, len(f.pending), f.schedule) })
	for range inParallel {
		group.Go(func() error { return f.bindAsClaimsAreBound(ctx, w.volumeClaims) })
	}
	return group.Wait()
}

type floorScheduler struct {
	plane
	nodes     []v1.Node
	pending   []*v1.Pod
	runningOn map[string]*v1.Pod // by node
	// By the name of a claim.
	users      map[string]int // in pending
	unbound    map[string]*v1.PersistentVolumeClaim
	claims     map[string]*resourcev1.ResourceClaim
	picksDisks bool
}

func (f *floorScheduler) list(ctx context.Context) error {
	var (
		nodes        v1.NodeList
		classes      storagev1.StorageClassList
		volumeClaims v1.PersistentVolumeClaimList
		deviceClaims resourcev1.ResourceClaimList
	)
	pods, err := f.listPods(ctx)
	for _, list := range []client.ObjectList{&nodes, &classes, &volumeClaims, &deviceClaims} {
		err = errors.Join(err, f.generic.List(ctx, list))
	}
	f.nodes = nodes.Items
	f.runningOn = map[string]*v1.Pod{}
	f.users = map[string]int{}
	f.unbound = map[string]*v1.PersistentVolumeClaim{}
	f.claims = map[string]*resourcev1.ResourceClaim{}
	f.picksDisks = len(classes.Items) > 0 && classes.Items[0].Provisioner == volume.NotSupportedProvisioner
	for _, pod := range pods {
		f.runningOn[pod.Spec.NodeName] = pod
		if pod.Spec.NodeName == "" {
			f.users[pod.Name] = len(f.pending) // a claim is named after its pod
			f.pending = append(f.pending, pod)
		}
	}
	for _, claim := range volumeClaims.Items {
		if claim.Spec.VolumeName == "" {
			f.unbound[claim.Name] = &claim
		}
	}
	for _, claim := range deviceClaims.Items {
		f.claims[claim.Name] = &claim
	}
	return err
}

func (f *floorScheduler) nodeFor(i int) string { return f.nodes[i%len(f.nodes)].Name }

func (f *floorScheduler) schedule(ctx context.Context, i int) (err error) {
	pod, node := f.pending[i], f.nodeFor(i)
	switch {
	case f.unbound[pod.Name] != nil && f.picksDisks:
		return f.askForVolume(ctx, pod, f.unbound[pod.Name], node, scene.LocalDisk(node, i/len(f.nodes)))
	case f.unbound[pod.Name] != nil:
		return f.askForVolume(ctx, pod, f.unbound[pod.Name], node, "")
	case f.claims[pod.Name] != nil:
		err = f.allocate(ctx, pod, f.claims[pod.Name], node)
	case pod.Spec.Priority != nil:
		err = f.preempt(ctx, pod, f.runningOn[node])
	}
	return errors.Join(err, f.bind(ctx, i))
}

func (f *floorScheduler) bindAsClaimsAreBound(ctx context.Context, claims changes) error {
	for e := range claims.ResultChan() {
		if claim, ok := e.Object.(*v1.PersistentVolumeClaim); ok && claim.Spec.VolumeName != "" {
			if err := f.bind(ctx, f.users[claim.Name]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (f *floorScheduler) bind(ctx context.Context, i int) error {
	pod := f.pending[i]
	binding := &v1.Binding{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, Target: v1.ObjectReference{Kind: "Node", Name: f.nodeFor(i)}}
	return errors.Join(f.pods().Bind(ctx, binding, metav1.CreateOptions{}), f.record(ctx, pod, "Scheduled"))
}

func (p plane) patchStatus(ctx context.Context, pod *v1.Pod, status string) error {
	patch := []byte(`{"status":` + status + `}`)
	return errorOf(p.pods().Patch(ctx, pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status"))
}

func (p plane) preempt(ctx context.Context, pod, victim *v1.Pod) error {
	const nominated = `{"nominatedNodeName":%q,"conditions":[{"type":"PodScheduled","status":"False","reason":"Unschedulable"}]}`
	return errors.Join(
		p.patchStatus(ctx, pod, fmt.Sprintf(nominated, victim.Spec.NodeName)),
		p.record(ctx, pod, "FailedScheduling"),
		p.patchStatus(ctx, victim, `{"conditions":[{"type":"DisruptionTarget","status":"True","reason":"PreemptionByScheduler"}]}`),
		p.pods().Delete(ctx, victim.Name, metav1.DeleteOptions{}),
		p.record(ctx, victim, "Preempted"))
}

func (p plane) record(ctx context.Context, pod *v1.Pod, reason string) error {
	return errorOf(p.EventsV1().Events(pod.Namespace).Create(ctx, &eventsv1.Event{
		ObjectMeta: metav1.ObjectMeta{Name: pod.Name + "." + strings.ToLower(reason)}, EventTime: metav1.NowMicro(),
		Regarding:           v1.ObjectReference{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name},
		ReportingController: string(floor), ReportingInstance: string(floor),
		Type: v1.EventTypeNormal, Reason: reason, Action: reason, Note: reason,
	}, metav1.CreateOptions{}))
}
