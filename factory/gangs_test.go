package factory_test

import (
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/berth-scheduler/berth/factory"
	"github.com/berth-scheduler/berth/internal/engine/gang"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
	"github.com/berth-scheduler/berth/internal/testing/testcluster"
)

func TestKubernetesOwnPodGroupIsBoundWholeAndGetsItsCondition(t *testing.T) {
	worker := Pod("").Requests("cpu=4")
	client := fake.NewClientset(Node("a").Build(), Node("b").Build())
	for _, obj := range slices.Concat(Gang(gang.Kubernetes, "large", 3, "", worker), Gang(gang.Kubernetes, "small", 2, "", worker)) {
		if err := client.Tracker().Add(obj.Object().(runtime.Object)); err != nil {
			t.Fatal(err)
		}
	}
	client.PrependReactor("create", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
		binding := action.(clienttesting.CreateAction).GetObject().(*v1.Binding)
		pod := Must(client.Tracker().Get(action.GetResource(), binding.Namespace, binding.Name)).(*v1.Pod)
		pod.Spec.NodeName = binding.Target.Name
		return true, nil, client.Tracker().Update(action.GetResource(), pod, pod.Namespace)
	})
	s, err := factory.NewConfigFactory(client, quiet(factory.Options{})).Create()
	run(t, s, err)
	for name, reason := range map[string]string{"large": v1.PodReasonUnschedulable, "small": "Scheduled"} {
		testcluster.Eventually(t, name+" to be "+reason, func() bool {
			group := Must(client.SchedulingV1beta1().PodGroups(metav1.NamespaceDefault).Get(t.Context(), name, metav1.GetOptions{}))
			condition := meta.FindStatusCondition(group.Status.Conditions, schedulingv1beta1.PodGroupInitiallyScheduled)
			return condition != nil && condition.Reason == reason
		})
	}
	var bound []string
	for _, pod := range Must(client.CoreV1().Pods(metav1.NamespaceDefault).List(t.Context(), metav1.ListOptions{})).Items {
		if pod.Spec.NodeName != "" {
			bound = append(bound, pod.Name)
		}
	}
	equal(t, "the bound pods", bound, []string{"small-0", "small-1"})
}
