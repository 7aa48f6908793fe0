package testcluster

import (
	"encoding/json"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	metricsv1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/berth-scheduler/berth/internal/testing/fixture"
)

// Figures are what a metrics API reports.
type Figures struct {
	Nodes []metricsv1.NodeMetrics
	Pods  []metricsv1.PodMetrics
}

// ServeMetrics stands in for metrics-server, behind an APIService, until the test ends or calls stop.
func (c *Cluster) ServeMetrics(t testing.TB, figures func() Figures) (stop func()) {
	t.Helper()
	version := metricsv1.SchemeGroupVersion
	prefix, routes := "/apis/"+version.String(), http.NewServeMux()
	serve := func(path string, reply func() any) {
		routes.HandleFunc("GET "+prefix+path, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(reply()) // the client has gone
		})
	}
	serve("", func() any {
		return metav1.APIResourceList{GroupVersion: version.String(), APIResources: []metav1.APIResource{
			{Name: "nodes", Kind: "NodeMetrics", Verbs: []string{"list"}},
			{Name: "pods", Kind: "PodMetrics", Verbs: []string{"list"}, Namespaced: true},
		}}
	})
	serve("/nodes", func() any { return metricsv1.NodeMetricsList{Items: figures().Nodes} })
	serve("/pods", func() any { return metricsv1.PodMetricsList{Items: figures().Pods} })
	server := httptest.NewTLSServer(routes)
	t.Cleanup(server.Close)

	service := &v1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: "metrics"},
		Spec:       v1.ServiceSpec{Type: v1.ServiceTypeExternalName, ExternalName: "localhost"},
	}
	port := int64(server.Listener.Addr().(*net.TCPAddr).Port)
	c.Create(t, fixture.Plain(service), fixture.Plain(&unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService",
		"metadata": map[string]any{"name": version.Version + "." + version.Group},
		"spec": map[string]any{
			"group": version.Group, "version": version.Version, "groupPriorityMinimum": int64(100), "versionPriority": int64(100),
			"insecureSkipTLSVerify": true, "service": map[string]any{"namespace": service.Namespace, "name": service.Name, "port": port},
		},
	}}))
	Eventually(t, "the metrics API", func() bool {
		return c.Client.Discovery().RESTClient().Get().AbsPath(prefix, "nodes").Do(t.Context()).Error() == nil
	})
	return server.Close
}
