package conformance_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/factory"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
	"github.com/berth-scheduler/berth/internal/testing/testcluster"
)

const extendedResourceGate = "--feature-gates=DRAExtendedResource=true"

// Both schedulers get the same pods on the same cluster, one at a time. Each pod must
// meet the same outcome, and be given the same claim, devices and status.
func TestExtendedResourcesAreAllocatedAsByKubeScheduler(t *testing.T) {
	server := testcluster.Start(t, extendedResourceGate)
	wanting := func(count int, where string) PodBuilder {
		amount := fmt.Sprint("example.com/gpu=", count)
		return Pod("").Requests("cpu=100m," + amount).Limits(amount).NodeSelector(where)
	}
	twoContainers := wanting(1, "").With(func(p *v1.Pod) {
		p.Spec.Containers = append(p.Spec.Containers, p.Spec.Containers[0])
		p.Spec.Containers[1].Name = "second"
	})
	largerInit := wanting(1, "").Init("example.com/gpu=2").With(func(p *v1.Pod) {
		init := &p.Spec.InitContainers[0].Resources
		init.Limits = init.Requests
	})
	pods := []PodBuilder{
		wanting(1, "kind=plugin"), wanting(1, "kind=plugin"), wanting(1, "kind=none"),
		wanting(2, "").Priority(1), twoContainers, wanting(1, "").Uses("own"), largerInit, wanting(2, ""), wanting(1, ""),
	}

	run := func(name string, start func(*testing.T)) (fates []string) {
		t.Run(name, func(t *testing.T) {
			server.Create(t, Namespace(name, ""))
			server.Create(t,
				GPUs().With(func(c *resourcev1.DeviceClass) { c.Spec.ExtendedResourceName = new("example.com/gpu") }),
				Node("plugin").Labels("kind=plugin").Has("example.com/gpu=1"), Node("none").Labels("kind=none"), Node("dra"), Devices("dra", 10),
				DeviceClaim("own", 1).With(func(c *resourcev1.ResourceClaim) { c.Namespace = name }))
			start(t)
			for i, pod := range pods {
				fates = append(fates, fateOf(t, server, pod.Named(fmt.Sprint("p", i)).In(name)))
			}
			for _, claim := range Must(server.Client.ResourceV1().ResourceClaims(name).List(t.Context(), metav1.ListOptions{})).Items {
				claim.Finalizers = nil
				server.Delete(t, Plain(Must(server.Client.ResourceV1().ResourceClaims(name).Update(t.Context(), &claim, metav1.UpdateOptions{}))))
			}
		})
		return fates
	}
	want := run("kube", func(t *testing.T) {
		config := "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\nprofiles: [{schedulerName: berth}]\n"
		config += fmt.Sprintf("clientConnection: {kubeconfig: %q}", server.Kubeconfig)
		testcluster.RunKubeScheduler(t, testcluster.Current, extendedResourceGate, "--config", testcluster.File(t, config))
	})
	got := run("berth", func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		stopped := make(chan error)
		go func() { stopped <- Must(factory.NewConfigFactory(server.Client, factory.Options{}).Create()).Run(ctx) }()
		t.Cleanup(func() {
			stop()
			<-stopped
		})
	})
	t.Log(strings.Join(want, "\n"))
	if diff := cmp.Diff(want, got); diff != "" || !strings.Contains(want[3], "gpu-1") {
		t.Errorf("(-kube-scheduler +berth):\n%s", diff)
	}
}

// fateOf creates a pod, and describes what becomes of it.
func fateOf(t *testing.T, server *testcluster.Cluster, builder PodBuilder) string {
	t.Helper()
	server.Create(t, builder)
	pod := builder.Build()
	testcluster.Eventually(t, "a decision on "+pod.Name, func() bool {
		pod = Must(server.Client.CoreV1().Pods(pod.Namespace).Get(t.Context(), pod.Name, metav1.GetOptions{}))
		return testcluster.Fate(pod) != ""
	})
	outcome, _, _ := strings.Cut(testcluster.Fate(pod)+" ", ". ") // after which kube-scheduler reports on preemption
	status := pod.Status.ExtendedResourceClaimStatus
	if pod.Spec.NodeName == "" {
		server.Delete(t, builder)
	}
	if status == nil {
		return outcome
	}
	claim := Must(server.Client.ResourceV1().ResourceClaims(pod.Namespace).Get(t.Context(), status.ResourceClaimName, metav1.GetOptions{}))
	return fmt.Sprintln(outcome, status.RequestMappings, claim.Annotations, claim.Finalizers,
		metav1.IsControlledBy(claim, pod), claim.Status.ReservedFor[0].UID == pod.UID,
		claim.Spec.String(), claim.Status.Allocation.NodeSelector, claim.Status.Allocation.Devices.String())
}
