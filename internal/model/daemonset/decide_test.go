package daemonset_test

import (
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/internal/model/daemonset"
	"github.com/berth-scheduler/berth/internal/rules/daemon"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
)

func TestAfterARollbackThePodsOfTheRestoredRevisionAreCurrent(t *testing.T) {
	ds := DaemonSet("d", Pod(""))
	ds.Annotations, ds.Generation = map[string]string{appsv1.DeprecatedTemplateGeneration: "3"}, 3
	ds.Status = appsv1.DaemonSetStatus{ObservedGeneration: 3, UpdatedNumberScheduled: 1}
	pods := []*v1.Pod{
		Pod("restored").On("a").Labels("pod-template-generation=1,controller-revision-hash=good").Build(),
		Pod("undone").On("b").Labels("pod-template-generation=2,controller-revision-hash=bad").Build(),
	}
	steps := daemonset.Decide(daemon.NewSet(ds), []*v1.Node{Node("a").Build(), Node("b").Build()}, pods, time.Now())
	if steps[0].Delete != nil || len(steps[1].Delete) != 1 {
		t.Errorf("the controller would delete %v on a, and %v on b; want only the pod on b", steps[0].Delete, steps[1].Delete)
	}
}
