package live_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/input/live"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/testing/fixture"
)

// read asks a server whose replies are those given or, for "", an empty list. Its discovery knows no group.
func read(t *testing.T, reply func(*http.Request) (status int, body string)) (names []string, _ inventory.Coverage) {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		status, body := reply(r)
		if kind, known := kinds.Named(path.Base(r.URL.Path)); status == 0 && known {
			status, body = http.StatusOK, fmt.Sprintf(`{"apiVersion": %q, "kind": "%sList"}`, kind.GroupVersion(), kind.Kind)
		} else if status == 0 {
			status = http.StatusNotFound
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_, _ = w.Write([]byte(body))
	}))
	defer server.Close()
	source := fixture.Must(live.New(&rest.Config{Host: server.URL}, "home"))
	coverage, err := source.Read(t.Context(), func(obj kinds.Object) { names = append(names, obj.GetName()) })
	if err != nil {
		t.Fatal(err)
	}
	return names, coverage
}

func TestAListWhoseTokenExpiresStartsAgainAndRepeatsNothing(t *testing.T) {
	var expired atomic.Bool
	names, _ := read(t, func(r *http.Request) (int, string) {
		const page = `{"apiVersion": "v1", "kind": "NodeList", "metadata": {"continue": %q}, "items": [{"metadata": {"name": %q}}]}`
		switch {
		case r.URL.Path != "/api/v1/nodes":
			return 0, ""
		case r.URL.Query().Get("continue") == "":
			return http.StatusOK, fmt.Sprintf(page, "more", "a")
		case !expired.Swap(true):
			return http.StatusGone, `{"apiVersion": "v1", "kind": "Status", "status": "Failure", "reason": "Expired", "code": 410}`
		}
		return http.StatusOK, fmt.Sprintf(page, "", "b")
	})
	if !slices.Equal(names, []string{"a", "b"}) {
		t.Errorf("read %q", names)
	}
}

func TestAKindThatIsNotServedIsNotCalledForbidden(t *testing.T) {
	_, coverage := read(t, func(r *http.Request) (int, string) {
		switch {
		case r.URL.Path == "/apis/policy/v1":
			return http.StatusOK, `{"kind": "APIResourceList", "resources": [{"name": "poddisruptionbudgets"}]}`
		case strings.HasSuffix(r.URL.Path, "/poddisruptionbudgets"), strings.HasSuffix(r.URL.Path, "/resourceslices"):
			return http.StatusForbidden, ""
		}
		return 0, ""
	})
	if got := fmt.Sprint(coverage.Forbidden, coverage.Unserved); got != "[PodDisruptionBudget] [ResourceSlice]" {
		t.Errorf("forbidden and unserved are %s", got)
	}
}
