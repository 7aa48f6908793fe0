package cmd_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/scheduler/binding"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
	"github.com/berth-scheduler/berth/internal/testing/testcluster"
)

func startSchedule(t *testing.T, c *testcluster.Cluster, args ...string) process {
	t.Helper()
	return startBerth(t, "schedule", append(args, "--kubeconfig", c.Kubeconfig)...)
}

func TestScheduleOnARealServer(t *testing.T) {
	t.Parallel()
	cluster := clusters.Borrow(t)
	t.Run("each Service stays in one zone, spread over its racks", func(t *testing.T) { servicesKeepToAZone(t, cluster) })
	t.Run("a pod that fits nowhere is bound when a node is added", func(t *testing.T) { nodeIsAdded(t, cluster) })
	t.Run("a StatefulSet's pods get local volumes, and follow them", func(t *testing.T) { podsFollowTheirVolumes(t, cluster) })
	t.Run("a shadow writes nothing, and counts what it would have refused", func(t *testing.T) { shadowOnlyCounts(t, cluster) })
	t.Run("gc sweeps until it is stopped, and reports what it may not do", func(t *testing.T) { gcRunsUntilStopped(t, cluster) })
	t.Run("a missing right is named", func(t *testing.T) { missingRightIsNamed(t, cluster) })
}

const services = 10

// queueServices makes three zones of three racks, and the pods of the Services. The
// roomiest nodes have no rack, and resource scores would put all of a zone's pods on one rack.
func queueServices(t *testing.T, c *testcluster.Cluster, replicas int, scheduler string) {
	pod := Pod("").Requests("cpu=200m,memory=256Mi").With(func(p *v1.Pod) { p.Spec.SchedulerName = scheduler })
	for _, zone := range []string{"a", "b", "c"} {
		for i, size := range []string{"cpu=32,memory=64Gi", "cpu=4", "cpu=4", "cpu=4", "cpu=4", "cpu=4"} {
			c.Create(t, Node(fmt.Sprintf("%s-%d-%d", zone, i%3, i)).Zone(zone).Labels(fmt.Sprint("rack=", zone, i%3)).Has(size))
		}
		c.Create(t, Node(zone+"-rackless").Zone(zone).Has("cpu=64,memory=1Ti"))
	}
	for i := range services * replicas {
		name := fmt.Sprint("svc-", i/replicas)
		if i%replicas == 0 {
			c.Create(t, Service(name, "app="+name))
		}
		c.Create(t, pod.Named(fmt.Sprint(name, "-", i)).Labels("app="+name))
	}
}

func wantServicesInOneZone(t *testing.T, c *testcluster.Cluster, replicas int) {
	t.Helper()
	var pods *v1.PodList
	testcluster.Eventually(t, "every pod to be bound", func() bool {
		var err error
		pods, err = c.Client.CoreV1().Pods("").List(t.Context(), metav1.ListOptions{FieldSelector: "spec.nodeName!="})
		return err == nil && len(pods.Items) == services*replicas
	})
	racks := map[string][]string{}
	for _, pod := range pods.Items {
		racks[pod.Labels["app"]] = append(racks[pod.Labels["app"]], pod.Spec.NodeName[:len("a-0")])
	}
	for service, got := range racks {
		zone := got[0][:1]
		want := slices.Repeat([]string{zone + "-0", zone + "-1", zone + "-2"}, replicas/3)
		slices.Sort(got)
		slices.Sort(want)
		if !slices.Equal(got, want) {
			t.Errorf("%s is on the racks %v, want %v", service, got, want)
		}
	}
}

func servicesKeepToAZone(t *testing.T, c *testcluster.Cluster) {
	queueServices(t, c, 6, "berth")
	p := startSchedule(t, c, "--leader-elect=false", "--policy-config-file", zoneAndRacks)
	p.awaitOK(t, "/healthz")
	p.awaitOK(t, "/readyz")
	wantServicesInOneZone(t, c, 6)
	p.Stop(t)
	wantQuiet(t, p)
}

func nodeIsAdded(t *testing.T, c *testcluster.Cluster) {
	p := startSchedule(t, c, "--leader-elect=false")
	c.Create(t, Node("small"), Pod("big").Requests("cpu=8"))
	c.Await(t, "big", "Unschedulable: 0/1 nodes are available: 1 Insufficient cpu.")
	c.Create(t, Node("large").Has("cpu=8"))
	c.Await(t, "big", "large")

	testcluster.Eventually(t, "both events", func() bool {
		events, err := c.Client.EventsV1().Events("").List(t.Context(), metav1.ListOptions{FieldSelector: "regarding.name=big"})
		has := func(kind, reason string) bool {
			return slices.ContainsFunc(events.Items, func(e eventsv1.Event) bool { return e.Type == kind && e.Reason == reason })
		}
		return err == nil && has("Warning", "FailedScheduling") && has("Normal", "Scheduled")
	})
	p.Stop(t)
}

func podsFollowTheirVolumes(t *testing.T, c *testcluster.Cluster) {
	c.RunControllers(t, "statefulset,persistentvolume-binder")
	c.Create(t, Class("local", ""), Node("diskless").Has("cpu=64"))
	for _, node := range []string{"a", "b", "c"} {
		c.Create(t, Node(node), Volume("on-"+node, "local", "1Gi", node))
	}
	template := Pod("").Labels("app=db").Requests("cpu=1").Build()
	c.Create(t, Plain(&appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "db"}, Spec: appsv1.StatefulSetSpec{
		Replicas: new(int32(3)), Selector: Selector("app=db"), PodManagementPolicy: appsv1.ParallelPodManagement,
		Template: v1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: template.Labels}, Spec: template.Spec},
		VolumeClaimTemplates: []v1.PersistentVolumeClaim{{
			ObjectMeta: metav1.ObjectMeta{Name: "data"}, Spec: Claim("", "local", "1Gi").Build().Spec,
		}},
	}}))
	p := startSchedule(t, c, "--leader-elect=false")
	t.Cleanup(func() { // the controllers have stopped by then
		for i := range 3 {
			c.Delete(t, Pod(fmt.Sprint("db-", i)))
		}
	})

	homes := func() (nodes []string) {
		testcluster.Eventually(t, "three bound pods", func() bool {
			pods, err := c.Client.CoreV1().Pods("").List(t.Context(), metav1.ListOptions{FieldSelector: "spec.nodeName!="})
			return err == nil && len(pods.Items) == 3
		})
		for i := range 3 {
			node := c.Pod(t, fmt.Sprint("db-", i)).Spec.NodeName
			claim, err := c.Client.CoreV1().PersistentVolumeClaims("default").Get(t.Context(), fmt.Sprint("data-db-", i), metav1.GetOptions{})
			nodes = append(nodes, node)
			if err != nil || claim.Spec.VolumeName != "on-"+node {
				t.Errorf("db-%d is on %s, and its claim has the volume %q (%v)", i, node, claim.Spec.VolumeName, err)
			}
		}
		return nodes
	}
	before := homes()
	for i := range 3 {
		c.Delete(t, Pod(fmt.Sprint("db-", i)))
	}
	if after := homes(); !slices.Equal(after, before) || !slices.Equal(slices.Sorted(slices.Values(after)), []string{"a", "b", "c"}) {
		t.Errorf("the pods were on %v, and then on %v", before, after)
	}
	p.Stop(t)
}

// grant gives a user some verbs on every resource, and returns its kubeconfig.
func grant(t *testing.T, c *testcluster.Cluster, user string, verbs ...string) string {
	name := metav1.ObjectMeta{Name: user + "-" + verbs[0]}
	c.Create(t, Plain(&rbacv1.ClusterRole{
		ObjectMeta: name, Rules: []rbacv1.PolicyRule{{Verbs: verbs, APIGroups: []string{"*"}, Resources: []string{"*"}}},
	}))
	return bindRole(t, c, user, name.Name)
}

func bindRole(t *testing.T, c *testcluster.Cluster, user, role string) string {
	c.Create(t, Plain(&rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: user + "-" + role},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: user}}, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: role},
	}))
	return c.KubeconfigFor(t, user)
}

func shadowOnlyCounts(t *testing.T, c *testcluster.Cluster) {
	c.Create(t, Node("racked").Labels("rack=1"), Node("rackless"), Pod("old").On("rackless"), Pod("good"), Pod("bad"))
	p := startBerth(t, "schedule", "--shadow", "--kubeconfig", grant(t, c, "reader", "list", "watch"), "--policy-config-file", zoneAndRacks)
	p.awaitLog(t, "Judging")
	c.Create(t, Pod("static").On("rackless"))
	for pod, node := range map[string]string{"good": "racked", "bad": "rackless"} {
		if err := binding.Send(t.Context(), c.Client.CoreV1(), algorithm.IDOf(c.Pod(t, pod)), node); err != nil {
			t.Fatal(err)
		}
	}
	p.awaitText(t, "/metrics", `berth_shadow_bindings_total{result="allowed"} 1`)
	p.awaitText(t, "/metrics", `berth_shadow_refusals_total{rule="HasRack"} 1`)
	p.Stop(t)
	log := p.Log()
	problems := strings.Count(log, "level=WARN") + strings.Count(log, "level=ERROR")
	if !strings.Contains(log, "pod=default/bad node=rackless") || problems != 1 {
		t.Error("the log must have the one refusal, and no attempt to write")
	}
}

// kube-scheduler's own two roles are enough, and only the second has storage classes.
func missingRightIsNamed(t *testing.T, c *testcluster.Cluster) {
	c.Create(t, Node("a"), Pod("p"))
	p := startBerth(t, "schedule", "--leader-elect=false", "--kubeconfig", bindRole(t, c, "second", "system:kube-scheduler"))
	testcluster.Eventually(t, "/readyz to name the right", func() bool {
		const want = "forbidden to list and watch storageclasses\nforbidden to patch persistentvolumeclaims, patch persistentvolumes\n"
		return p.fetch(t, "/readyz", "") == want
	})
	c.Await(t, "p", "")
	bindRole(t, c, "second", "system:volume-scheduler")
	p.awaitOK(t, "/readyz")
	c.Await(t, "p", "a")
	if got := p.fetch(t, "/debug/pprof/heap", ""); !strings.Contains(got, "404") {
		t.Error("profiles are served without --profiling")
	}
}
