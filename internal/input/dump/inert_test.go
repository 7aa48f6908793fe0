package dump_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/berth-scheduler/berth/internal/input/dump"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
)

func TestAppliedKindIsAGapUnlessItIsInert(t *testing.T) {
	const admission = "admissionregistration.k8s.io/v1"
	const rules = "webhooks: [{rules: [{apiGroups: [%q], resources: [%q]}]}]"
	for _, tc := range []struct {
		apiVersion, kind, rest string
		inert                  bool
	}{
		{"v1", "ConfigMap", "", true},
		{"rbac.authorization.k8s.io/v1", "ClusterRole", "", true},
		{"monitoring.coreos.com/v1", "ServiceMonitor", "", true},
		{"cert-manager.io/v1", "Certificate", "", true},
		{"traefik.io/v1alpha1", "Middleware", "", true},
		{admission, "ValidatingWebhookConfiguration", fmt.Sprintf(rules, "cert-manager.io", "*/*"), true},
		{admission, "ValidatingWebhookConfiguration", fmt.Sprintf(rules, "", "pods/eviction"), false},
		{admission, "ValidatingWebhookConfiguration", fmt.Sprintf(rules, "*", "deployments"), false},
		{admission, "MutatingWebhookConfiguration", "", false},
		{"example.com/v1", "Certificate", "", false},
		{"monitoring.coreos.com/v1", "Prometheus", "", false},
		{"keda.sh/v1alpha1", "ScaledObject", "", false},
		{"serving.knative.dev/v1", "Service", "", false},
	} {
		text := fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: shop, resourceVersion: '1'}\n%s", tc.apiVersion, tc.kind, tc.rest)
		summary, err := apply(text)
		if err != nil || (summary.Gaps == nil) != tc.inert {
			t.Errorf("%s\ngives the gaps %v and the error %v", text, summary.Gaps, err)
		}
		for _, gap := range summary.Gaps {
			isNamed := strings.Contains(gap.Text, tc.kind) && strings.Contains(gap.Text, `"shop"`)
			if !gap.Decisive || !isNamed || !strings.HasPrefix(gap.Text, "standard input, line") {
				t.Errorf("%s gives the gap %v", tc.kind, gap)
			}
		}
		_, summary, err = read("-", text)
		if err != nil || summary.Gaps != nil {
			t.Errorf("a cluster's own %s gives the gaps %v and the error %v", tc.kind, summary.Gaps, err)
		}
	}
}

func TestHelmTestOfAnUnknownKindIsNoGap(t *testing.T) {
	summary, err := apply("{apiVersion: k6.io/v1alpha1, kind: TestRun, metadata: {name: a, annotations: {helm.sh/hook: test}}}")
	if err != nil || summary.Gaps != nil {
		t.Errorf("got the gaps %v and the error %v", summary.Gaps, err)
	}
}

func apply(text string) (dump.Summary, error) {
	return dump.Read([]string{"-"}, dump.Options{Stdin: strings.NewReader(text), Sink: func(kinds.Object) {}, Applying: true})
}
