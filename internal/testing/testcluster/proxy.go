package testcluster

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"

	"k8s.io/client-go/rest"
)

// Proxy returns the path of a kubeconfig whose requests go to a test's handler. That is given the real server, with all rights.
func (c *Cluster) Proxy(t testing.TB, handle func(w http.ResponseWriter, r *http.Request, server http.Handler)) string {
	t.Helper()
	transport, err := rest.TransportFor(c.Config)
	check(t, err)
	address, err := url.Parse(c.Config.Host)
	check(t, err)
	server := &httputil.ReverseProxy{
		Rewrite:       func(r *httputil.ProxyRequest) { r.SetURL(address) },
		Transport:     transport,
		FlushInterval: -1,
		ErrorLog:      slog.NewLogLogger(slog.DiscardHandler, 0),
	}
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handle(w, r, server) }))
	t.Cleanup(proxy.Close)
	return File(t, fmt.Sprintf(`{"apiVersion": "v1", "kind": "Config", "current-context": "c",
		"clusters": [{"name": "c", "cluster": {"server": %q}}], "contexts": [{"name": "c", "context": {"cluster": "c"}}]}`, proxy.URL))
}

// Refuse answers a request as an API server does when it refuses one.
func Refuse(w http.ResponseWriter, code int, reason string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	const status = `{"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": %d, "reason": %q, "message": "the proxy says %[1]d"}`
	_, _ = fmt.Fprintf(w, status, code, reason)
}
