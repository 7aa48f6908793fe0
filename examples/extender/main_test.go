package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/extender"
)

// newHandler serves the rules on a cluster of plain objects, with no server behind it.
func newHandler(t *testing.T, objects ...metav1.Object) http.Handler {
	t.Helper()
	rules, p, err := ownRules()
	if err != nil {
		t.Fatal(err)
	}
	profile, err := rules.BuildExtender(p)
	if err != nil {
		t.Fatal(err)
	}
	h := extender.NewHandler(algorithm.NewCluster(clock.RealClock{}), profile, extender.Options{AtRest: true})
	for _, obj := range objects {
		h.Set(obj)
	}
	return h
}

func labelled(name, key, value string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Labels: map[string]string{key: value}}
}

func TestTenantsKeepApartAndPreferWindPower(t *testing.T) {
	h := newHandler(t,
		&v1.Node{ObjectMeta: labelled("a", "power", "wind")},
		&v1.Node{ObjectMeta: labelled("b", "power", "mixed")},
		&v1.Node{ObjectMeta: labelled("c", "power", "coal")},
		&v1.Pod{ObjectMeta: labelled("theirs", "tenant", "blue"), Spec: v1.PodSpec{NodeName: "b"}},
	)
	const request = `{"Pod": {"metadata": {"name": "ours", "labels": {"tenant": "red"}}}, "NodeNames": ["a", "b", "c"]}`
	for path, want := range map[string]string{
		"/filter":     `{"NodeNames":["a","c"],"FailedNodes":{"b":"OneTenant: node(s) had another tenant's pods"}}`,
		"/prioritize": `[{"Host":"a","Score":10},{"Host":"b","Score":5}]`,
	} {
		reply := httptest.NewRecorder()
		h.ServeHTTP(reply, httptest.NewRequestWithContext(t.Context(), http.MethodPost, path, strings.NewReader(request)))
		if got := strings.TrimSpace(reply.Body.String()); got != want {
			t.Errorf("%s replies %s, want %s", path, got, want)
		}
	}
}
