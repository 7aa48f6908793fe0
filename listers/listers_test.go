package listers_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	. "github.com/berth-scheduler/berth/internal/testing/fixture"
	"github.com/berth-scheduler/berth/internal/testing/testcluster"
	"github.com/berth-scheduler/berth/listers"
)

func names[T listers.Object](objects []T, err error) string {
	if err != nil {
		return err.Error()
	}
	var all []string
	for _, obj := range objects {
		all = append(all, obj.GetName())
	}
	return strings.Join(all, " ")
}

func TestObjectsAndAServerGiveTheSameViews(t *testing.T) {
	named := func(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: "default", Name: name} }
	ready, web := func(name string) NodeBuilder { return Node(name).Condition(v1.NodeReady, v1.ConditionTrue) }, Selector("app=web")
	refused := Pod("").UnscheduledSince(metav1.Unix(1, 0).Time)
	var objects []runtime.Object
	for _, obj := range []Object{
		ready("ready"), ready("cordoned").Cordoned(), ready("offline").Condition(v1.NodeNetworkUnavailable, v1.ConditionTrue), Node("silent"),
		Pod("new").Labels("app=web"), Pod("gated").Gated("g"), Pod("bound").On("ready"),
		Pod("done").Phase(v1.PodSucceeded), Pod("away").In("shop").On("ready"),
		refused.Named("refused"), refused.Named("leaving").Terminating().With(func(p *v1.Pod) { p.Finalizers = []string{"f"} }),
		Pod("stock").With(func(p *v1.Pod) { p.Spec.SchedulerName = "" }),
		Service("web", "app=web"), Service("db", "app=db"), Service("external", ""),
		ReplicaSet("web", "app in (web)"), Claim("data", "", "1Gi"), Volume("disk", "", "1Gi", ""),
		Plain(&v1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "elsewhere"}, Spec: v1.ServiceSpec{Selector: web.MatchLabels}}),
		Plain(&policyv1.PodDisruptionBudget{ObjectMeta: named("all"), Spec: policyv1.PodDisruptionBudgetSpec{Selector: Selector("")}}),
		Plain(&policyv1.PodDisruptionBudget{ObjectMeta: named("none")}),
		Plain(&v1.ReplicationController{ObjectMeta: named("rc"), Spec: v1.ReplicationControllerSpec{Selector: web.MatchLabels}}),
		Plain(&appsv1.StatefulSet{ObjectMeta: named("sts"), Spec: appsv1.StatefulSetSpec{Selector: web}}),
		Plain(&appsv1.DaemonSet{ObjectMeta: named("ds"), Spec: appsv1.DaemonSetSpec{Selector: web}}),
		Plain(&batchv1.Job{ObjectMeta: named("job"), Spec: batchv1.JobSpec{Selector: web}}),
		Plain(&v1.ConfigMap{ObjectMeta: named("here")}), Plain(&v1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "there"}}),
	} {
		objects = append(objects, obj.Object().(runtime.Object))
	}
	ctx, pod := t.Context(), Pod("p").Labels("app=web").Build()
	for _, r := range []*listers.Registry{listers.FromObjects(objects...), listers.New(ctx, fake.NewClientset(objects...), "")} {
		for _, tc := range [][2]string{
			{names(r.Nodes().List(ctx, nil)), "cordoned offline ready silent"},
			{names(r.ReadyNodes().List(ctx, nil)), "ready"},
			{names(r.Pods().List(ctx, nil)), "bound gated leaving new refused stock away"},
			{names(r.Pods().List(ctx, labels.SelectorFromSet(pod.Labels))), "new"},
			{names(r.ScheduledPods().In("shop").List(ctx, nil)), "away"},
			{names(r.FinishedPods().List(ctx, nil)), "done"},
			{names(r.UnschedulablePods().List(ctx, nil)), "refused"},
			{names(r.UnprocessedPods("berth").List(ctx, nil)), "new"},
			{names(r.UnprocessedPods("other", v1.DefaultSchedulerName).List(ctx, nil)), "stock"},
			{names(r.Services().ForPod(ctx, pod)), "web"},
			{names(r.PodDisruptionBudgets().ForPod(ctx, pod)), "all"},
			{names(r.ReplicaSets().ForPod(ctx, pod)), "web"},
			{names(r.ReplicationControllers().ForPod(ctx, pod)), "rc"},
			{names(r.StatefulSets().ForPod(ctx, pod)), "sts"},
			{names(r.DaemonSets().ForPod(ctx, pod)), "ds"},
			{names(r.Jobs().ForPod(ctx, pod)), "job"},
			{names(r.PersistentVolumeClaims().List(ctx, nil)), "data"},
			{names(r.PersistentVolumes().List(ctx, nil)), "disk"},
			{names(r.ConfigMaps("shop").List(ctx, nil)), "there"},
		} {
			if tc[0] != tc[1] {
				t.Errorf("got %q, want %q", tc[0], tc[1])
			}
		}
		if _, err := r.ReadyNodes().Get(ctx, "", "cordoned"); !apierrors.IsNotFound(err) {
			t.Errorf("a node outside the view gives %v", err)
		}
	}
}

func TestListerStartsOnFirstUseAndNeverTakesAFailureForEmptiness(t *testing.T) {
	client, failures := fake.NewClientset(Node("a").Build()), make(chan error, 1)
	failures <- apierrors.NewForbidden(v1.Resource("nodes"), "", context.Canceled)
	granted := make(chan struct{})
	client.PrependReactor("list", "nodes", func(clienttesting.Action) (bool, runtime.Object, error) {
		select {
		case err := <-failures:
			return true, nil, err
		case <-granted:
			return false, nil, nil
		}
	})
	lifetime, stop := context.WithCancel(t.Context())
	defer stop()
	r := listers.New(lifetime, client, "")
	nodes, _ := r.Nodes(), r.Pods()
	if len(client.Actions()) > 0 {
		t.Errorf("before any use there were the requests %v", client.Actions())
	}
	if _, err := nodes.List(t.Context(), nil); !apierrors.IsForbidden(err) {
		t.Errorf("a forbidden list gives %v", err)
	}
	close(granted)
	testcluster.Eventually(t, "a retry", func() bool { return names(nodes.List(t.Context(), nil)) == "a" })
	if slices.ContainsFunc(client.Actions(), func(a clienttesting.Action) bool { return a.GetResource().Resource != "nodes" }) {
		t.Errorf("a lister that was not used made requests: %v", client.Actions())
	}
	stop()
	if !strings.Contains(names(nodes.List(t.Context(), nil)), "have stopped") {
		t.Error("a lister answers after its end")
	}
}
