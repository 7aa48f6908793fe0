package plan_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/factory"
	"github.com/berth-scheduler/berth/internal/cli/report"
	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/model/admission"
	"github.com/berth-scheduler/berth/internal/planner/plan"
	"github.com/berth-scheduler/berth/internal/rules/daemon"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
)

// simulate returns the outcome in a line.
func simulate(t *testing.T, changes plan.Changes, objects ...Object) string {
	t.Helper()
	inv := inventory.New(clocktesting.NewFakePassiveClock(time.Time{}), func(*v1.Pod) bool { return true })
	loader := admission.NewLoader(inv)
	for _, obj := range objects {
		loader.Add(obj.Object().(kinds.Object).DeepCopyObject().(kinds.Object))
	}
	loader.Close(inventory.Coverage{Listed: true})
	profile, err := factory.NewRegistry().Build(nil)
	if err != nil {
		t.Fatal(err)
	}
	s, err := plan.Planner{ProfileOf: func(*v1.Pod) *algorithm.Profile { return profile }}.Simulate(t.Context(), inv, changes)
	if err != nil {
		t.Fatal(err)
	}
	parts := []string{(&report.Simulation{Result: s}).Headline()}
	for _, r := range s.Rollouts {
		part := fmt.Sprintf("%d new and %d old", r.Updated, r.Outdated)
		if r.Stalls {
			part += ", stalls"
		}
		if r.Waits {
			part += ", waits"
		}
		parts = append(parts, part)
	}
	for _, b := range s.BlockingBudgets {
		parts = append(parts, b.Why)
	}
	return strings.Join(parts, "; ")
}

func template(pod PodBuilder) v1.PodTemplateSpec {
	return v1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: Labels("app=web")}, Spec: pod.Build().Spec}
}

func deployment(pod PodBuilder, replicas *int32, strategy appsv1.DeploymentStrategy) *appsv1.Deployment {
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web"},
		Spec:       appsv1.DeploymentSpec{Replicas: replicas, Selector: Selector("app=web"), Template: template(pod), Strategy: strategy},
	}
}

func running(pod PodBuilder, nodes ...string) (pods []Object) {
	for i, node := range nodes {
		pods = append(pods, pod.Named(fmt.Sprint("web-", i)).On(node))
	}
	return pods
}

func apply(objects ...kinds.Object) plan.Changes { return plan.Changes{Apply: objects} }

func TestDeploymentRollsOutWithinItsLimits(t *testing.T) {
	old, updated := Pod("").Requests("cpu=1"), Pod("").Requests("cpu=1").Image("app:v2")
	var usual appsv1.DeploymentStrategy
	surgeOnly := appsv1.DeploymentStrategy{RollingUpdate: &appsv1.RollingUpdateDeployment{MaxUnavailable: new(intstr.FromInt32(0))}}
	stored := deployment(old.With(func(p *v1.Pod) { p.Spec.DNSPolicy = v1.DNSClusterFirst }), new(int32(4)), usual)
	for name, tc := range map[string]struct {
		cpu     string
		applied *appsv1.Deployment
		want    string
	}{
		"unchanged but for defaults": {"4", deployment(old, nil, usual), "0 placed, 0 pending"},
		"more replicas":              {"5", deployment(old, new(int32(6)), usual), "1 placed, 1 pending"},
		"room for the surge":         {"5", deployment(updated, nil, surgeOnly), "4 placed, 0 pending, 4 deleted; 4 new and 0 old"},
		"no room for the surge":      {"4", deployment(updated, nil, surgeOnly), "0 placed, 1 pending; 0 new and 4 old, stalls"},
		"one may be unavailable":     {"4", deployment(updated, nil, usual), "4 placed, 0 pending, 4 deleted; 4 new and 0 old, waits"},
		"recreated": {
			"4", deployment(updated, nil, appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}),
			"4 placed, 0 pending, 4 deleted; 4 new and 0 old",
		},
		"a request is dropped": {"4", deployment(Pod(""), new(int32(2)), usual), "2 placed, 0 pending, 4 deleted; 2 new and 0 old"},
	} {
		cluster := append(running(old.Revision("web", "1"), "a", "a", "a", "a"), Node("a").Has("cpu="+tc.cpu), Plain(stored))
		if got := simulate(t, apply(tc.applied), cluster...); got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}

func TestNewReplicasGetTheSidecarsThatWereInjectedIntoOldOnes(t *testing.T) {
	pod := Pod("").Requests("cpu=1")
	injected := pod.Sidecar("cpu=1").Revision("web", "1").With(func(p *v1.Pod) { p.CreationTimestamp = metav1.Unix(1, 0) })
	cluster := append(running(injected, "a"), Node("a"), Plain(deployment(pod, nil, appsv1.DeploymentStrategy{})))
	got := simulate(t, apply(deployment(pod, new(int32(3)), appsv1.DeploymentStrategy{})), cluster...)
	if want := "1 placed, 1 pending"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestStatefulSetIsReplacedFromTheTopAndKeepsItsVolumes(t *testing.T) {
	set := func(cpu string, replicas int32) *appsv1.StatefulSet {
		return &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web"}, Spec: appsv1.StatefulSetSpec{
			Replicas: &replicas, Selector: Selector("app=web"), Template: template(Pod("").Requests("cpu=" + cpu)),
			VolumeClaimTemplates: []v1.PersistentVolumeClaim{{
				ObjectMeta: metav1.ObjectMeta{Name: "data"}, Spec: Claim("", "local", "1Gi").Build().Spec,
			}},
		}}
	}
	cluster := []Object{
		Plain(set("1", 2)), Class("local", ""), Node("a").Has("cpu=1"), Node("b").Has("cpu=2"), Node("c").Has("cpu=9"),
		Volume("spare", "local", "1Gi", "c"),
	}
	for i, node := range []string{"a", "b"} {
		claim := fmt.Sprint("data-web-", i)
		cluster = append(cluster, Volume(node, "", "1Gi", node), BoundClaim(claim, node),
			Pod(fmt.Sprint("web-", i)).Labels("app=web").Requests("cpu=1").Mounts(claim).OwnedBy("apps/v1", "StatefulSet", "web").On(node))
	}
	for want, applied := range map[string]*appsv1.StatefulSet{
		"1 placed, 1 pending, 2 deleted; 1 new and 0 old, stalls": set("2", 2),
		"0 placed, 1 pending, 1 deleted; 0 new and 1 old, stalls": set("3", 2),
		"1 placed, 1 pending":            set("1", 4),
		"0 placed, 0 pending, 1 deleted": set("1", 1),
	} {
		if got := simulate(t, apply(applied), cluster...); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestDaemonSetUpdateNeedsRoomOnEachNode(t *testing.T) {
	old := Pod("").Requests("cpu=2")
	cluster := running(old.Labels("daemon=d").OwnedBy("apps/v1", "DaemonSet", "d"), "a", "b")
	cluster = append(cluster, Node("a").Has("cpu=3"), Node("b"), Plain(DaemonSet("d", old)))
	surging := DaemonSet("d", old.Image("app:v2"))
	surging.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateDaemonSet{MaxSurge: new(intstr.FromInt32(1))}
	for want, applied := range map[string]*appsv1.DaemonSet{
		"0 placed, 0 pending":                             DaemonSet("d", old),
		"2 placed, 0 pending, 2 deleted; 2 new and 0 old": DaemonSet("d", old.Image("app:v2")),
		"0 placed, 1 pending; 0 new and 2 old, stalls":    surging,
	} {
		if got := simulate(t, apply(applied), cluster...); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestVictimsComeBackIfTheyHaveAController(t *testing.T) {
	small := Pod("").Requests("cpu=2")
	urgent := Pod("urgent").Requests("cpu=4").Priority(9).Build()
	got := simulate(t, apply(urgent), Node("a"), small.Named("bare").On("a"), small.Named("owned").Revision("web", "1").On("a"))
	if want := "1 placed, 1 pending, 2 evicted, 1 lost"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestEvictedPodReleasesItsDevicesAndFindsThemOnACopiedNode(t *testing.T) {
	claim := DeviceClaim("gpu", 1).Object().(*resourcev1.ResourceClaim)
	claim.Status = resourcev1.ResourceClaimStatus{
		ReservedFor: []resourcev1.ResourceClaimConsumerReference{{Resource: "pods", Name: "p"}},
		Allocation:  &resourcev1.AllocationResult{NodeSelector: &v1.NodeSelector{}},
	}
	changes := plan.Changes{Remove: []string{"a"}, Add: []plan.Addition{{Like: "a", Count: 1}}}
	got := simulate(t, changes, Node("a"), GPUs(), Devices("a", 1), Plain(claim), Pod("p").Uses("gpu").Revision("web", "1").On("a"))
	if want := "1 placed, 0 pending, 1 evicted, 1 node added"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestBudgetBlocksOnlyADrainThatWouldNeverEnd(t *testing.T) {
	budget := func(name string, minAvailable int32) Object {
		return Plain(&policyv1.PodDisruptionBudget{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name},
			Spec:       policyv1.PodDisruptionBudgetSpec{Selector: Selector("app=web"), MinAvailable: new(intstr.FromInt32(minAvailable))},
		})
	}
	const moved = "2 placed, 0 pending, 2 evicted"
	for want, more := range map[string][]Object{
		moved: {Node("b"), budget("x", 2)},
		moved + "; it allows no disruption, with 3 ready and 3 needed":                       {Node("b"), budget("x", 3)},
		moved + "; a pod has two budgets, and a server evicts no such pod":                   {Node("b"), budget("x", 1), budget("y", 1)},
		"0 placed, 2 pending, 2 evicted; it allows no disruption, with 2 ready and 2 needed": {Node("b").Has("cpu=1"), budget("x", 2)},
	} {
		cluster := append(running(Pod("").Requests("cpu=1").Revision("web", "1"), "a", "a", "b"), append(more, Node("a"))...)
		if got := simulate(t, plan.Changes{Drain: []string{"a"}}, cluster...); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestRollbackKeepsThePodsOfTheRestoredRevision(t *testing.T) {
	good, bad := Pod("").Requests("cpu=3"), Pod("").Requests("cpu=9")
	var usual appsv1.DeploymentStrategy
	revision := func(hash string, pod PodBuilder) Object {
		return Plain(&appsv1.ReplicaSet{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web-" + hash, ResourceVersion: "1", CreationTimestamp: metav1.Unix(1, 0)},
			Spec:       appsv1.ReplicaSetSpec{Template: template(pod)},
		})
	}
	cluster := []Object{
		Node("a"), Plain(deployment(bad, nil, usual)), revision("1", good), revision("2", bad),
		good.Named("old").Revision("web", "1").On("a"), bad.Named("surge").Revision("web", "2"),
	}
	for want, pod := range map[string]PodBuilder{
		"0 placed, 0 pending, 1 deleted; 1 new and 0 old":        good,
		"0 placed, 1 pending (0 newly); 0 new and 1 old, stalls": bad,
	} {
		if got := simulate(t, apply(deployment(pod, nil, usual)), cluster...); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestWhatElseControllersAndHelmWouldDo(t *testing.T) {
	big := Pod("").Requests("cpu=3")
	hook := func(pod PodBuilder, status batchv1.JobStatus) *batchv1.Job {
		return &batchv1.Job{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "migrate", Annotations: map[string]string{kinds.HelmHook: "pre-upgrade"}},
			Spec:       batchv1.JobSpec{Template: template(pod)}, Status: status,
		}
	}
	huge := Pod("").Requests("cpu=9")
	done := batchv1.JobStatus{
		Conditions: []batchv1.JobCondition{{Type: batchv1.JobComplete, Status: v1.ConditionTrue}},
	}
	onDelete := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web"}, Spec: appsv1.StatefulSetSpec{
		Template: template(huge), UpdateStrategy: appsv1.StatefulSetUpdateStrategy{Type: appsv1.OnDeleteStatefulSetStrategyType},
	}}
	waitingDaemon := daemon.NewSet(DaemonSet("d", huge)).NewPod("a")
	for name, tc := range map[string]struct {
		changes plan.Changes
		cluster []Object
		want    string
	}{
		"a hook runs again":        {apply(hook(huge, done)), []Object{Plain(hook(huge, done))}, "0 placed, 1 pending"},
		"an early hook ends first": {apply(deployment(big, nil, appsv1.DeploymentStrategy{}), hook(big, done)), nil, "2 placed, 0 pending"},
		"a pod being deleted goes": {
			apply(big.Named("new").Build()), []Object{big.Named("old").On("a").Terminating()}, "1 placed, 0 pending",
		},
		"a NoExecute taint evicts": {
			apply(Node("a").Taint("x", v1.TaintEffectNoExecute).Build()), []Object{big.Named("p").On("a")},
			"0 placed, 0 pending, 1 evicted, 1 lost",
		},
		"a label brings a daemon": {
			apply(Node("a").Labels("k=v").Build()), []Object{Plain(DaemonSet("d", big.NodeSelector("k=v")))}, "1 placed, 0 pending",
		},
		"a daemon was pending already": {
			apply(DaemonSet("d", huge.Image("app:v2"))), []Object{Plain(DaemonSet("d", huge)), Plain(waitingDaemon)},
			"0 placed, 1 pending (0 newly), 1 deleted; 0 new and 0 old, stalls",
		},
		"a replacement has the new template": {
			plan.Changes{Drain: []string{"a"}},
			[]Object{Node("b"), Plain(onDelete), Pod("web-0").OwnedBy("apps/v1", "StatefulSet", "web").On("a")},
			"0 placed, 1 pending, 1 evicted",
		},
	} {
		if got := simulate(t, tc.changes, append(tc.cluster, Node("a"))...); got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}

func TestAClaimThatIsBoundInAPlanLetsItsPodsUseTheWholeZone(t *testing.T) {
	zonal := func(n *storagev1.CSINode) { n.Spec.Drivers[0].TopologyKeys = []string{v1.LabelTopologyZone} }
	pod := Pod("").Requests("cpu=4").Mounts("data")
	cluster := []Object{Class("disk", "csi.example.com"), Claim("data", "disk", "1Gi"), pod.Named("p"), pod.Named("q"), pod.Named("r")}
	for _, node := range []string{"a", "b"} {
		cluster = append(cluster, Node(node).Zone("x"))
	}
	cluster = append(cluster, Node("c").Zone("y").Has("cpu=5").Taint("last", v1.TaintEffectPreferNoSchedule))
	got := simulate(t, plan.Changes{}, cluster...)
	if want := "1 placed, 2 pending"; got != want {
		t.Errorf("with the driver's topology unknown: got %q, want %q", got, want)
	}
	for _, node := range []string{"a", "b", "c"} {
		cluster = append(cluster, CSINode(node, "csi.example.com", 9).With(zonal))
	}
	got = simulate(t, plan.Changes{}, cluster...)
	if want := "2 placed, 1 pending, 1 stuck"; got != want { // the volume is ReadWriteOnce
		t.Errorf("with a zonal driver: got %q, want %q", got, want)
	}
}

func TestAVictimsReplacementGoesAheadOfPodsOfLowerPriority(t *testing.T) {
	got := simulate(t, plan.Changes{},
		Node("a").Has("cpu=4"), Node("b").Has("cpu=2"),
		Pod("victim").Requests("cpu=2").Priority(50).OwnedBy("apps/v1", "ReplicaSet", "victim").On("a"),
		Pod("small").Requests("cpu=1").On("b"),
		Pod("large").Requests("cpu=4").Priority(100),
		Pod("middling").Requests("cpu=2").Priority(10),
	)
	if want := "2 placed, 1 pending, 2 evicted, 1 lost"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestADeploymentScalesItsOldPodsBeforeItRolls(t *testing.T) {
	old, updated := Pod("").Requests("cpu=1"), Pod("").Requests("cpu=1").Image("app:v2")
	var usual appsv1.DeploymentStrategy
	cluster := append(running(old.Revision("web", "1"), "a"), Node("a").Has("cpu=2"), Plain(deployment(old, nil, usual)))
	got := simulate(t, apply(deployment(updated, new(int32(2)), usual)), cluster...)
	if want := "1 placed, 1 pending; 0 new and 2 old, stalls"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAReplicaIsNotNewlyPendingIfItOnlyChangesPlacesWithAnother(t *testing.T) {
	replica := Pod("").Requests("cpu=4").Revision("web", "1")
	changes := plan.Changes{Upgrade: plan.Upgrade{Nodes: []string{"a"}, MaxSurge: 1}}
	got := simulate(t, changes, Node("a"), replica.Named("running").On("a"), replica.Named("waiting"))
	if want := "1 placed, 1 pending (0 newly), 1 evicted, 1 of 1 node replaced, 1 node added"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
