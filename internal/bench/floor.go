package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	v1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const floorRole = "be-floor"

// serveFloor finds the API server's limit. It decides nothing, and does only what
// any scheduler must: it binds round-robin, writes the events and watches the pods.
// For a pod with a priority it first makes the writes of evicting the node's pod.
func serveFloor(ctx context.Context, kubeconfig string) error {
	client, err := connect(kubeconfig)
	if err != nil {
		return err
	}
	p := plane{Interface: client}
	nodes, err := p.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	pods, err := p.listPods(ctx)
	if err != nil {
		return err
	}
	var pending []*v1.Pod
	tenants := map[string]*v1.Pod{}
	for _, pod := range pods {
		if tenants[pod.Spec.NodeName] = pod; pod.Spec.NodeName == "" {
			pending = append(pending, pod)
		}
	}
	changes, err := p.watchPods(ctx)
	if err != nil {
		return err
	}
	go func() {
		for range changes.ResultChan() { //nolint:revive // decoding them is the cost
		}
	}()
	err = parallel(ctx, len(pending), func(ctx context.Context, i int) error {
		pod, node := pending[i], nodes.Items[i%len(nodes.Items)].Name
		if pod.Spec.Priority != nil {
			if err := p.preempt(ctx, pod, tenants[node]); err != nil {
				return err
			}
		}
		return errors.Join(
			p.pods().Bind(ctx, &v1.Binding{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, Target: v1.ObjectReference{Kind: "Node", Name: node}}, metav1.CreateOptions{}),
			p.record(ctx, pod, "Scheduled"))
	})
	if err == nil {
		<-ctx.Done()
	}
	return err
}

func (p plane) preempt(ctx context.Context, pod, victim *v1.Pod) error {
	patch := func(pod *v1.Pod, status string) error {
		return errorOf(p.pods().Patch(ctx, pod.Name, types.StrategicMergePatchType, []byte(`{"status":`+status+`}`), metav1.PatchOptions{}, "status"))
	}
	return errors.Join(
		patch(pod, fmt.Sprintf(`{"nominatedNodeName":%q,"conditions":[{"type":"PodScheduled","status":"False","reason":"Unschedulable"}]}`, victim.Spec.NodeName)),
		p.record(ctx, pod, "FailedScheduling"),
		patch(victim, `{"conditions":[{"type":"DisruptionTarget","status":"True","reason":"PreemptionByScheduler"}]}`),
		p.pods().Delete(ctx, victim.Name, metav1.DeleteOptions{}),
		p.record(ctx, victim, "Preempted"))
}

func (p plane) record(ctx context.Context, pod *v1.Pod, reason string) error {
	return errorOf(p.EventsV1().Events(pod.Namespace).Create(ctx, &eventsv1.Event{
		ObjectMeta: metav1.ObjectMeta{Name: pod.Name + "." + strings.ToLower(reason)}, EventTime: metav1.NowMicro(),
		Regarding:           v1.ObjectReference{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name},
		ReportingController: string(floor), ReportingInstance: string(floor), Type: v1.EventTypeNormal, Reason: reason, Action: reason, Note: reason,
	}, metav1.CreateOptions{}))
}
