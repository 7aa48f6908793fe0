package twin_test

import (
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-scheduler/berth/internal/testing/fixture"
)

const (
	deployment  = "Deployment"
	statefulSet = "StatefulSet"
	daemonSet   = "DaemonSet"
	job         = "Job"
	barePod     = "Pod"

	firstImage = "v1"
	nextImage  = "v2"
	crashImage = "crash"

	storageClass = "zonal"
	driver       = "disks.example.com"
)

// A scenario is a cluster as a seed describes it.
type scenario struct {
	seed      int
	random    fixture.Random
	nodes     []node
	workloads []*workload
	// quota is the resource that a ResourceQuota limits, if any. It leaves room for spare more pods, or 500m for each.
	quota v1.ResourceName
	spare int
}

type node struct {
	name, zone string
	milliCPU   int
}

// A workload's pods have its name as their label app.
type workload struct {
	kind, name, image  string
	replicas, milliCPU int
	// spread and apart are the topology keys of a spread constraint and of anti-affinity.
	spread, apart string
	hasVolume     bool
	// oneCrashes makes the first pod crash, but not its replacement.
	oneCrashes bool
	// strategy is a Deployment's or a DaemonSet's update strategy, or a StatefulSet's pod management policy.
	strategy     string
	backoffLimit int
	// budget is "minAvailable=N" or "maxUnavailable=N".
	budget          string
	evictsUnhealthy bool
	isRolledOut     bool
}

func newScenario(seed int) *scenario {
	r := fixture.NewRandom(uint64(seed), 0)
	s := &scenario{seed: seed, random: r}
	zones, room := 2+r.IntN(2), 0
	for i := range 3 + r.IntN(4) {
		n := node{fmt.Sprint("node-", i), fmt.Sprint("zone-", i%zones), fixture.Pick(r, 2000, 2000, 3000)}
		s.nodes = append(s.nodes, n)
		room += n.milliCPU
	}
	room = room * (45 + r.IntN(45)) / 100
	if !r.OneIn(3) {
		strategy := fixture.Pick(r, "", "surge")
		s.workloads = append(s.workloads, &workload{kind: daemonSet, name: "agent", image: firstImage, milliCPU: 200, strategy: strategy})
		room -= 200 * len(s.nodes)
	}
	for kind := deployment; len(s.workloads) < 7; {
		wl := s.newWorkload(kind)
		room -= wl.replicas * wl.milliCPU
		if room < 0 && len(s.ofKind(deployment)) > 0 {
			break
		}
		s.workloads = append(s.workloads, wl)
		kind = fixture.Pick(r, deployment, deployment, deployment, deployment, statefulSet, statefulSet, statefulSet, job, job, barePod)
	}
	if r.OneIn(4) {
		s.quota, s.spare = fixture.Pick(r, v1.ResourcePods, v1.ResourceRequestsCPU), r.IntN(3)
	}
	return s
}

func (s *scenario) newWorkload(kind string) *workload {
	r := s.random
	wl := &workload{kind: kind, name: fmt.Sprint(strings.ToLower(kind), len(s.workloads)), image: firstImage}
	wl.replicas, wl.milliCPU = 1+r.IntN(4), fixture.Pick(r, 200, 300, 500, 700, 1000)
	switch kind {
	case barePod:
		wl.replicas = 1
		return wl
	case job:
		wl.replicas, wl.backoffLimit = 1+r.IntN(2), fixture.Pick(r, 0, 1, 6, 6)
		return wl
	case statefulSet:
		wl.strategy, wl.hasVolume = fixture.Pick(r, "OrderedReady", "OrderedReady", "Parallel"), r.OneIn(2)
		wl.replicas = min(wl.replicas, 3)
	case deployment:
		wl.strategy, wl.hasVolume = fixture.Pick(r, "", "", "surge", "replace", "recreate"), r.OneIn(8)
		if wl.hasVolume {
			wl.replicas = 1
		}
	}
	s.addConstraints(wl)
	return wl
}

func (s *scenario) addConstraints(wl *workload) {
	r := s.random
	switch r.IntN(6) {
	case 0:
		wl.spread = fixture.Pick(r, v1.LabelTopologyZone, v1.LabelHostname)
	case 1:
		wl.apart, wl.replicas = v1.LabelHostname, min(wl.replicas, len(s.nodes))
	}
	switch r.IntN(20) {
	case 0:
		wl.image = crashImage
	case 1, 2:
		wl.oneCrashes = true
	}
	if r.OneIn(3) {
		wl.budget = fixture.Pick(r, "maxUnavailable=1", "maxUnavailable=1", "maxUnavailable=25%", "minAvailable=1", "minAvailable=50%")
		wl.evictsUnhealthy = r.OneIn(3)
	}
}

func (s *scenario) String() string {
	lines := []string{fmt.Sprintf("nodes: %v; quota: %q with %d to spare; workloads, as changed:", s.nodes, s.quota, s.spare)}
	for _, wl := range s.workloads {
		lines = append(lines, fmt.Sprintf("  %+v", *wl))
	}
	return strings.Join(lines, "\n")
}

func (n node) object() *v1.Node {
	built := fixture.Node(n.name).Zone(n.zone).Condition(v1.NodeReady, v1.ConditionTrue).Build()
	built.Status.Allocatable = fixture.Resources(fmt.Sprintf("cpu=%dm,memory=8Gi,pods=110", n.milliCPU))
	built.Status.Capacity = built.Status.Allocatable
	return built
}

func (wl *workload) template() v1.PodTemplateSpec {
	app := "app=" + wl.name
	requests := fixture.Resources(fmt.Sprintf("cpu=%dm", wl.milliCPU))
	spec := v1.PodSpec{
		Containers:                    []v1.Container{{Name: "main", Image: wl.image, Resources: v1.ResourceRequirements{Requests: requests}}},
		TerminationGracePeriodSeconds: new(int64(1)),
	}
	if wl.kind != daemonSet {
		spec.Tolerations = []v1.Toleration{
			{Key: v1.TaintNodeUnreachable, Operator: v1.TolerationOpExists, Effect: v1.TaintEffectNoExecute, TolerationSeconds: new(int64(0))},
		}
	}
	if wl.spread != "" {
		spec.TopologySpreadConstraints = []v1.TopologySpreadConstraint{
			{TopologyKey: wl.spread, MaxSkew: 1, WhenUnsatisfiable: v1.DoNotSchedule, LabelSelector: fixture.Selector(app)},
		}
	}
	if wl.apart != "" {
		terms := []v1.PodAffinityTerm{fixture.Term(wl.apart, app)}
		spec.Affinity = &v1.Affinity{PodAntiAffinity: &v1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms}}
	}
	if wl.hasVolume && wl.kind == deployment {
		source := v1.VolumeSource{PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: wl.name}}
		spec.Volumes = []v1.Volume{{Name: "data", VolumeSource: source}}
	}
	return v1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: fixture.Labels(app)}, Spec: spec}
}

// objects ends with the workload itself.
func (wl *workload) objects() (objects []client.Object) {
	if wl.hasVolume && wl.kind == deployment {
		objects = append(objects, newClaim(wl.name))
	}
	if wl.budget != "" {
		objects = append(objects, wl.disruptionBudget())
	}
	return append(objects, wl.object())
}

func (wl *workload) object() client.Object {
	meta, template := metav1.ObjectMeta{Name: wl.name}, wl.template()
	selector, replicas := &metav1.LabelSelector{MatchLabels: template.Labels}, new(int32(wl.replicas))
	typeMeta := metav1.TypeMeta{APIVersion: "apps/v1", Kind: wl.kind}
	switch wl.kind {
	case deployment:
		spec := appsv1.DeploymentSpec{Replicas: replicas, Selector: selector, Template: template, Strategy: wl.deploymentStrategy()}
		return &appsv1.Deployment{TypeMeta: typeMeta, ObjectMeta: meta, Spec: spec}
	case statefulSet:
		spec := appsv1.StatefulSetSpec{Replicas: replicas, Selector: selector, Template: template, ServiceName: wl.name}
		spec.PodManagementPolicy = appsv1.PodManagementPolicyType(wl.strategy)
		if wl.hasVolume {
			spec.VolumeClaimTemplates = []v1.PersistentVolumeClaim{*newClaim("data")}
		}
		return &appsv1.StatefulSet{TypeMeta: typeMeta, ObjectMeta: meta, Spec: spec}
	case daemonSet:
		spec := appsv1.DaemonSetSpec{Selector: selector, Template: template}
		if wl.strategy == "surge" {
			spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateDaemonSet{MaxSurge: amount("1"), MaxUnavailable: amount("0")}
		}
		return &appsv1.DaemonSet{TypeMeta: typeMeta, ObjectMeta: meta, Spec: spec}
	case job:
		template.Spec.RestartPolicy = v1.RestartPolicyNever
		spec := batchv1.JobSpec{Parallelism: replicas, Completions: replicas, BackoffLimit: new(int32(wl.backoffLimit)), Template: template}
		return &batchv1.Job{ObjectMeta: meta, Spec: spec}
	}
	meta.Labels = template.Labels
	return &v1.Pod{ObjectMeta: meta, Spec: template.Spec}
}

func (wl *workload) deploymentStrategy() (strategy appsv1.DeploymentStrategy) {
	switch wl.strategy {
	case "surge":
		strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{MaxSurge: amount("1"), MaxUnavailable: amount("0")}
	case "replace":
		strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{MaxSurge: amount("0"), MaxUnavailable: amount("1")}
	case "recreate":
		strategy.Type = appsv1.RecreateDeploymentStrategyType
	}
	return strategy
}

func (wl *workload) disruptionBudget() *policyv1.PodDisruptionBudget {
	spec := policyv1.PodDisruptionBudgetSpec{Selector: fixture.Selector("app=" + wl.name)}
	field, value, _ := strings.Cut(wl.budget, "=")
	if field == "minAvailable" {
		spec.MinAvailable = amount(value)
	} else {
		spec.MaxUnavailable = amount(value)
	}
	if wl.evictsUnhealthy {
		spec.UnhealthyPodEvictionPolicy = new(policyv1.AlwaysAllow)
	}
	return &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Name: wl.name}, Spec: spec}
}

func newClaim(name string) *v1.PersistentVolumeClaim {
	return &v1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: fixture.Claim(name, storageClass, "1Gi").Build().Spec}
}

func amount(text string) *intstr.IntOrString { return new(intstr.Parse(text)) }
