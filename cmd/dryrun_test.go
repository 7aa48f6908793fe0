package cmd_test

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	. "github.com/berth-scheduler/berth/internal/testing/fixture"
	"github.com/berth-scheduler/berth/internal/testing/testcluster"
)

// installSidecarWebhook adds a container of 3 cores to pods with the label mesh, and refuses those with the label banned.
func installSidecarWebhook(t *testing.T, c *testcluster.Cluster) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		var pod v1.Pod
		if json.NewDecoder(r.Body).Decode(&review) != nil || json.Unmarshal(review.Request.Object.Raw, &pod) != nil {
			t.Error("the webhook got no pod")
			return
		}
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: pod.Labels["banned"] == ""}
		review.Response.Result = &metav1.Status{Message: "not from that registry"}
		if pod.Labels["mesh"] != "" {
			const sidecar = `{"name": "proxy", "image": "proxy", "resources": {"requests": {"cpu": "3"}}}`
			review.Response.Patch = []byte(`[{"op": "add", "path": "/spec/containers/-", "value": ` + sidecar + `}]`)
			review.Response.PatchType = new(admissionv1.PatchTypeJSONPatch)
		}
		_ = json.NewEncoder(w).Encode(review)
	}))
	t.Cleanup(server.Close)
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	c.Create(t, Plain(&registrationv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: "mesh"},
		Webhooks: []registrationv1.MutatingWebhook{{
			Name: "mesh.example.com", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(registrationv1.SideEffectClassNone),
			ClientConfig: registrationv1.WebhookClientConfig{URL: &server.URL, CABundle: authority},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Create},
				Rule:       registrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
			}},
		}},
	}))
	testcluster.Eventually(t, "the webhook to be called", func() bool {
		probe, dryRun := Pod("probe").Labels("banned=yes").Build(), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
		_, err := c.Client.CoreV1().Pods(probe.Namespace).Create(t.Context(), probe, dryRun)
		return err != nil
	})
}

func TestServerDryRunAsksTheClustersOwnAdmission(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t)
	c.Create(t, Node("a").Has("cpu=4"))
	installSidecarWebhook(t, c)
	manifest := func(kind, label, more string) string {
		return testcluster.File(t, fmt.Sprintf(`{"apiVersion": "apps/v1", "kind": %q, "metadata": {"name": "web"}, "spec": {
			"selector": {"matchLabels": {%[2]q: "yes"}}, "template": {"metadata": {"labels": {%[2]q: "yes"}}, "spec": {%s
			"containers": [{"name": "main", "image": "web", "resources": {"requests": {"cpu": "2"}}}]}}}}`, kind, label, more))
	}
	gate := func(args ...string) outcome {
		return berth(t, append([]string{"simulate", "--kubeconfig", c.Kubeconfig, "--fail-on-pending"}, args...)...)
	}
	wantFailure := func(o outcome, cause string) {
		t.Helper()
		if o.status != 3 {
			t.Errorf("the exit status is %d, want 3: %s%s", o.status, o.stdout, o.stderr)
		}
		wantAll(t, o.stdout+o.stderr, cause)
	}

	for _, kind := range []string{"Deployment", "StatefulSet", "DaemonSet"} {
		gate("--apply", manifest(kind, "mesh", "")).ok(t)
		gate("--apply", manifest(kind, "plain", ""), "--dry-run=server").ok(t)
		wantFailure(gate("--apply", manifest(kind, "mesh", ""), "--dry-run=server"), "Insufficient cpu")
		wantFailure(gate("--apply", manifest(kind, "banned", ""), "--dry-run=server"), "not from that registry")
	}

	class := testcluster.File(t, `{"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "vm"}, "handler": "vm"}`)
	ofClass := manifest("Deployment", "plain", `"runtimeClassName": "vm",`)
	gate("--apply", ofClass, "--apply", class, "--dry-run=server").ok(t)
	wantFailure(gate("--apply", ofClass, "--dry-run=server"), `RuntimeClass "vm" not found`)

	if out, err := c.Kubectl(t, "apply", "-f", manifest("Deployment", "plain", "")).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	gate("--apply", manifest("Deployment", "plain", ""), "--dry-run=server").ok(t)
	wantFailure(gate("--apply", manifest("Deployment", "plain", `"dnsPolicy": "Best",`), "--dry-run=server"), `Unsupported value: "Best"`)
	wantFailure(gate("--apply", manifest("Deployment", "plain", ""), "-n", "absent"), "there is no namespace absent")

	pooler := func(spec string) []string {
		const text = `{"apiVersion": "postgresql.cnpg.io/v1", "kind": "Pooler", "metadata": {"name": "pool"}, "spec": %s}`
		return []string{"--apply", testcluster.File(t, fmt.Sprintf(text, spec)), "--dry-run=server"}
	}
	wantFailure(gate(pooler(`{"instances": 1}`)...), "the server did not say whether it would admit the Pooler")
	c.InstallCRD(t, "postgresql.cnpg.io/v1", "Pooler", `{"instances": {"type": "integer"}}`)
	gate(pooler(`{"instances": 1}`)...).ok(t)
	wantFailure(gate(pooler(`{"instance": 9}`)...), "field not declared in schema")

	if pods := Must(c.Client.CoreV1().Pods("").List(t.Context(), metav1.ListOptions{})).Items; len(pods) > 0 {
		t.Errorf("a dry run has created the pod %s", pods[0].Name)
	}
}
