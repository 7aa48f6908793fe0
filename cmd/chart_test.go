package cmd_test

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/kubernetes/scheme"

	. "github.com/berth-scheduler/berth/internal/testing/fixture"
	"github.com/berth-scheduler/berth/internal/testing/testcluster"
)

var writeManifests = flag.Bool("manifests.write", false, "write deploy/manifests afresh from the chart")

// render returns what helm prints, errors included.
func render(t *testing.T, flags string) (string, error) {
	t.Helper()
	const helm = "helm template berth deploy/berth -n berth-system --set image.repository=registry.example/berth --kube-version 1.34.3 "
	command := testcluster.Shell(t, "", helm+flags)
	command.Dir = ".."
	out, err := command.CombinedOutput()
	return string(out), err
}

func TestPlainManifestsAreTheCharts(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string]string{
		"scheduler": "",
		"extender":  "--set mode=extender --set-file policy=examples/policies/zone-and-racks.json",
		"route":     "--kube-version 1.36.0 --set route.namespaceSelector.matchLabels.scheduler=berth --show-only templates/route.yaml",
	} {
		text, err := render(t, flags)
		if err != nil {
			t.Fatal(text)
		}
		path, want := "../deploy/manifests/"+name+".yaml", "# Made from the chart by \"make generate\".\n"+text
		if *writeManifests {
			if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if diff := cmp.Diff(want, string(Must(os.ReadFile(path)))); diff != "" {
			t.Errorf("%s is out of date; run make generate (-chart +file):\n%s", path, diff)
		}
		// No server here has the policy of 1.36, so its types are all that can check it.
		strict := serializer.NewCodecFactory(scheme.Scheme, serializer.EnableStrict).UniversalDeserializer()
		for _, document := range strings.Split(text, "---\n")[1:] {
			if _, _, err := strict.Decode([]byte(document), nil, nil); err != nil {
				t.Errorf("%s: %v", path, err)
			}
		}
	}
}

func TestProgramAndChartAreOfOneRelease(t *testing.T) {
	t.Parallel()
	text, err := render(t, "")
	printed := strings.Fields(berth(t, "version").ok(t))[2]
	if image := "registry.example/berth:" + strings.TrimSuffix(printed, ","); err != nil || !strings.Contains(text, image+`"`) {
		t.Errorf("the chart does not run %s (%v)", image, err)
	}
}

func TestChartFollowsItsValues(t *testing.T) {
	t.Parallel()
	for flags, tc := range map[string]struct {
		refused    bool
		has, lacks []string
	}{
		"": {
			has:   []string{"verbs: [delete]", "ResourceQuota"},
			lacks: []string{"daemonsets", "ServiceMonitor", "MutatingAdmissionPolicy"},
		},
		"--set preemption=false": {
			has: []string{"--disable-preemption"}, lacks: []string{"[pods], verbs: [delete]", "poddisruptionbudgets"},
		},
		"--set 'policy.predicates[0].name=DaemonSetHeadroom'": {has: []string{"[daemonsets]", "- name: DaemonSetHeadroom"}},
		"--set serviceMonitor.enabled=true,serviceMonitor.labels.release=prom": {
			has: []string{"kind: Service\n", "kind: ServiceMonitor", "\n    release: prom\n"},
		},
		"--set mode=extender,policy=x --kube-version v1.33.5-eks-3cfe0ce": {has: []string{`kube-scheduler:v1.33.5"`}},
		"--set 'policy.priorities[0].name=LeastUsedPriority'":             {has: []string{`resources: [pods, nodes], verbs: [list]`}},
		"--set 'policy=node.usage(x)'":                                    {has: []string{"metrics.k8s.io"}},
		"--set alerts.enabled=true":                                       {refused: true, has: []string{"serviceMonitor.enabled=true"}},
		"--set alerts=null,dashboard=null":                                {lacks: []string{"PrometheusRule", "dashboard", "metrics.k8s.io"}},
		"--set image.repository=":                                         {refused: true, has: []string{"make push"}},
		"--set schedulerName=default-scheduler":                           {refused: true, has: []string{"would wait for themselves"}},
		"--set mode=extender":                                             {refused: true, has: []string{"--set-file policy=FILE"}},
		"--set route.namespaceSelector.scheduler=berth":                   {refused: true, has: []string{"/route/namespaceSelector"}},
		`--set-json 'route.namespaceSelector={"matchLabels": {}}'`: {
			refused: true, has: []string{"/route/namespaceSelector/matchLabels"},
		},
		"--set route=null": {refused: true, has: []string{"missing property 'route'"}},
		"--set nodeSelector=null,priorityClassName=high": {
			has: []string{"kubernetes.io/os: linux"}, lacks: []string{"ResourceQuota"},
		},
		"--set bindingWebhook=false,flowSchemas=false": {
			lacks: []string{"webhook", "FlowSchema", "[pods], verbs: [patch]"},
		},
		"--set bindingWebhook=null,flowSchemas=null": {has: []string{"--webhook-listen", "FlowSchema"}}, // as after --reuse-values
		"--kube-version 1.25.0": {
			has: []string{"k8s.io/v1beta2\n", `values: [kube-system, "berth-system"]`}, lacks: []string{"matchConditions"},
		},
		"-n kube-system":  {lacks: []string{"ResourceQuota"}},
		"--set replica=3": {refused: true, has: []string{"replica"}},
		"--set 'route.namespaces={shop}' --kube-version 1.33.0": {refused: true, has: []string{"needs Kubernetes 1.34"}},
	} {
		text, err := render(t, flags)
		has := func(part string) bool { return strings.Contains(text, part) }
		lacks := func(part string) bool { return !has(part) }
		if tc.refused != (err != nil) || slices.ContainsFunc(tc.lacks, has) || slices.ContainsFunc(tc.has, lacks) {
			t.Errorf("with %q, want %+v, and got %v:\n%s", flags, tc, err, text)
		}
	}
}
