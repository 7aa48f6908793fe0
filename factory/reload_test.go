package factory_test

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/berth-scheduler/berth/factory"
	. "github.com/berth-scheduler/berth/internal/fixture"
	"github.com/berth-scheduler/berth/internal/testcluster"
)

func reloadWaitsForItsWatches(t *testing.T, c *testcluster.Cluster) {
	c.Create(t, Node("a").Zone("x").Has("cpu=64"), Node("b").Zone("y"), Service("web", "app=web"), Pod("peer").Labels("app=web").On("b"), Pod("p").Labels("app=web"))
	var allowed atomic.Bool
	s := schedule(t, clientThrough(c, func(r *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
		if strings.HasSuffix(r.URL.Path, "/services") && !allowed.Load() {
			return reply(http.StatusForbidden)
		}
		return send()
	}), factory.Options{}, `{"predicates": [{"argument": {"cel": {"expression": "false", "message": "closed"}}}], "priorities": []}`)
	const parked = "Unschedulable: 0/2 nodes are available: 2 closed."
	c.Await(t, "p", parked)

	next := parse(t, `{"predicates": [{"argument": {"serviceAffinity": {"labels": ["topology.kubernetes.io/zone"]}}}], "priorities": [{"name": "LeastRequestedPriority", "weight": 1}]}`)
	if err := s.Reload(t.Context(), next); err == nil || !strings.HasSuffix(err.Error(), "forbidden to list and watch services") {
		t.Errorf("Reload() = %v", err)
	}
	equal(t, "readiness", s.Ready(), nil)
	c.Await(t, "p", parked)

	allowed.Store(true)
	equal(t, "the second Reload", s.Reload(t.Context(), next), nil)
	c.Await(t, "p", "b")
}

func changedServiceWakesAPod(t *testing.T, c *testcluster.Cluster) {
	c.Create(t, Node("a").Zone("x"), Node("full").Zone("y"), Service("web", "app=web"), whole("peer").Labels("app=web").On("full"), whole("p").Labels("app=web"))
	schedule(t, c.Client, factory.Options{}, `{"extends": "DefaultProvider", "predicates": [{"argument": {"serviceAffinity": {"labels": ["topology.kubernetes.io/zone"]}}}]}`)
	awaitMessage(t, c, "p", "didn't match service affinity")
	c.Delete(t, Service("web", ""))
	c.Await(t, "p", "a")
}
