package workload_test

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/berth-scheduler/berth/internal/model/workload"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
	"github.com/berth-scheduler/berth/internal/testing/testcluster"
)

func TestOnlyAServersDefaultsAreNoChange(t *testing.T) {
	stated := DaemonSet("d", Pod("").Requests("cpu=0.5").HostPort("", 80).Sidecar("").With(func(p *v1.Pod) {
		p.Spec.SchedulerName, p.Spec.ServiceAccountName = "", "robot"
		p.Spec.Volumes = []v1.Volume{
			{Name: "empty"}, {Name: "host", VolumeSource: v1.VolumeSource{HostPath: &v1.HostPathVolumeSource{Path: "/x"}}},
			{Name: "secret", VolumeSource: v1.VolumeSource{Secret: &v1.SecretVolumeSource{SecretName: "s"}}},
		}
		c := &p.Spec.Containers[0]
		c.Args, c.Env = []string{"-a", "-b"}, []v1.EnvVar{
			{Name: "A", Value: "1"}, {Name: "B", ValueFrom: &v1.EnvVarSource{FieldRef: &v1.ObjectFieldSelector{FieldPath: "spec.nodeName"}}},
			{Name: "C", ValueFrom: &v1.EnvVarSource{ResourceFieldRef: &v1.ResourceFieldSelector{Resource: "limits.cpu"}}},
		}
		c.ReadinessProbe = &v1.Probe{ProbeHandler: v1.ProbeHandler{HTTPGet: &v1.HTTPGetAction{Port: intstr.FromInt32(80)}}}
		c.LivenessProbe = &v1.Probe{ProbeHandler: v1.ProbeHandler{GRPC: &v1.GRPCAction{Port: 80}}}
	}))
	stored, err := testcluster.Start(t).Client.AppsV1().DaemonSets("default").Create(t.Context(), stated.DeepCopy(), metav1.CreateOptions{})
	if err != nil {
		t.Fatal(err)
	}
	if workload.Changed(stored, stated) {
		t.Error("the manifest that was stored counts as a change")
	}
	for name, edit := range map[string]func(*v1.Container){
		"an argument less":  func(c *v1.Container) { c.Args = c.Args[:1] },
		"an emptied value":  func(c *v1.Container) { c.Env[0].Value = "" },
		"a probe less":      func(c *v1.Container) { c.ReadinessProbe = nil },
		"a host port less":  func(c *v1.Container) { c.Ports[0].HostPort = 0 },
		"a request less":    func(c *v1.Container) { c.Resources.Requests = nil },
		"a default changed": func(c *v1.Container) { c.ImagePullPolicy = v1.PullNever },
	} {
		edited := &appsv1.DaemonSet{Spec: *stated.Spec.DeepCopy()}
		edit(&edited.Spec.Template.Spec.Containers[0])
		if !workload.Changed(stored, edited) {
			t.Errorf("%s is not seen as a change", name)
		}
	}
}
