package listers_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/factory"
	"github.com/berth-scheduler/berth/internal/scheduler/binding"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
	"github.com/berth-scheduler/berth/internal/testing/testcluster"
	"github.com/berth-scheduler/berth/listers"
)

// An outage cuts every watch, and holds back requests while it lasts.
type outage struct {
	next    http.RoundTripper
	lasting sync.RWMutex

	mu      sync.Mutex
	watches map[string]io.Closer // by field selector
	expired map[string]bool
}

func (o *outage) RoundTrip(r *http.Request) (*http.Response, error) {
	o.lasting.RLock()
	defer o.lasting.RUnlock()
	o.mu.Lock()
	defer o.mu.Unlock()
	fields := r.URL.Query().Get("fieldSelector")
	if !r.URL.Query().Has("watch") {
		delete(o.expired, fields)
		return o.next.RoundTrip(r)
	} else if o.expired[fields] {
		return &http.Response{StatusCode: http.StatusGone, Body: http.NoBody}, nil
	}
	response, err := o.next.RoundTrip(r)
	if err == nil {
		o.watches[fields] = response.Body
	}
	return response, err
}

func (o *outage) around(t *testing.T, expire bool, unseen func()) {
	testcluster.Eventually(t, "the three watches", func() bool {
		o.mu.Lock()
		defer o.mu.Unlock()
		return len(o.watches) == 3
	})
	o.lasting.Lock()
	defer o.lasting.Unlock()
	for fields, watch := range o.watches {
		_, o.expired[fields] = watch.Close(), expire
	}
	clear(o.watches)
	unseen()
}

// viewsWith names the listers that have the whole of a pod.
func viewsWith(ctx context.Context, r *listers.Registry, name string) string {
	views := []struct {
		name string
		listers.Lister[*v1.Pod]
	}{
		{"all", r.Pods()},
		{"unprocessed", r.UnprocessedPods("berth")},
		{"unschedulable", r.UnschedulablePods()},
		{"scheduled", r.ScheduledPods()},
		{"finished", r.FinishedPods()},
	}
	var in []string
	for _, view := range views {
		pod, err := view.Get(ctx, "default", name)
		if err == nil && pod.Spec.Containers[0].Env != nil && pod.ManagedFields != nil {
			in = append(in, view.name)
		}
	}
	return strings.Join(in, " ")
}

// awaitViews waits for a pod to move from some listers to others. One that stays unfinished must be in "all" throughout.
func awaitViews(t *testing.T, where func() string, from, want string) {
	t.Helper()
	staysUnfinished := strings.HasPrefix(from, "all") && strings.HasPrefix(want, "all")
	testcluster.Eventually(t, "the pod to be in: "+want, func() bool {
		now := where()
		if staysUnfinished && !strings.HasPrefix(now, "all") {
			t.Errorf("on its way to %q the pod was not among the unfinished", want)
		}
		return now == want
	})
}

func TestPodEntersAndLeavesEachListerAtTheRightStep(t *testing.T) {
	c := testcluster.Start(t)
	for _, mode := range []string{"watched", "cut", "expired"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			ctx := t.Context()
			config := rest.CopyConfig(c.Config)
			o := &outage{watches: map[string]io.Closer{}, expired: map[string]bool{}}
			config.Wrap(func(next http.RoundTripper) http.RoundTripper { o.next = next; return o })
			r := factory.NewConfigFactory(kubernetes.NewForConfigOrDie(config), factory.Options{}).NewListers(ctx)
			where := func() string { return viewsWith(ctx, r, mode) }
			check := func(err error) {
				if err != nil {
					t.Fatal(err)
				}
			}
			setStatus := func(status string) {
				patch := []byte(`{"status": ` + status + `}`)
				_, err := c.Client.CoreV1().Pods("default").Patch(ctx, mode, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
				check(err)
			}
			pod := Pod(mode).With(func(p *v1.Pod) { p.Spec.Containers[0].Env = []v1.EnvVar{{Name: "A"}} })
			last := where()
			for _, step := range []struct {
				do   func()
				want string
			}{
				{func() { c.Create(t, pod) }, "all unprocessed"},
				{func() {
					setStatus(`{"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}`)
				}, "all unschedulable"},
				{func() { check(binding.Send(ctx, c.Client.CoreV1(), algorithm.IDOf(c.Pod(t, mode)), "a")) }, "all scheduled"},
				{func() { setStatus(`{"phase": "Succeeded"}`) }, "finished"},
				{func() { c.Delete(t, pod) }, ""},
			} {
				if mode == "watched" {
					step.do()
				} else {
					o.around(t, mode == "expired", step.do)
				}
				awaitViews(t, where, last, step.want)
				last = step.want
			}
		})
	}
}
