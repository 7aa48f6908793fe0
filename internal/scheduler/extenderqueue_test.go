package scheduler

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
)

// A slowExtender is an extender that wants all pods but the plain ones. It takes its usual time, or hangs for 5 s on those that are stuck.
type slowExtender struct {
	algorithm.Extender
	usual           time.Duration
	mu              sync.Mutex
	calls, mostEver int
}

func withSlowExtender(api *server) *slowExtender {
	l := &slowExtender{usual: 20 * time.Millisecond}
	unused := func(context.Context, algorithm.PodID, string) error { return nil } // the server takes every Binding
	api.profile().Extenders = []algorithm.NamedExtender{{Name: "laggard", Bind: unused, Extender: l}}
	return l
}

func (*slowExtender) Wants(pod *v1.Pod) bool { return !strings.HasPrefix(pod.Name, "plain") }

func (l *slowExtender) count(change int) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.calls += change
	l.mostEver = max(l.mostEver, l.calls)
	return l.mostEver
}

func (l *slowExtender) Filter(ctx context.Context, pod *v1.Pod, _ []*v1.Node) (map[string]algorithm.Reason, error) {
	l.count(+1)
	defer l.count(-1)
	wait, err := l.usual, error(nil)
	if strings.HasPrefix(pod.Name, "stuck") {
		wait, err = 5*time.Second, context.DeadlineExceeded
	}
	select {
	case <-time.After(wait):
	case <-ctx.Done():
	}
	return nil, err
}

func (api *server) createMany(prefix string, count int) {
	for i := range count {
		api.create(Pod(fmt.Sprint(prefix, i)))
	}
}

func TestAnExtenderThatHangsOnSomePodsHoldsUpNoOthers(t *testing.T) {
	scenario(t, func(api *server) {
		withSlowExtender(api)
		api.createMany("stuck", 100)
		api.start(Node("a"), Pod("plain"), Pod("wanted"))
		api.want("plain", "a")
		api.pass(time.Second)
		api.want("wanted", "a")

		for i := range 30 { // while the stuck ones come back from their backoffs
			plain, wanted := fmt.Sprint("plain", i), fmt.Sprint("wanted", i)
			api.create(Pod(plain).Priority(-1), Pod(wanted))
			api.pass(time.Second)
			api.want(plain, "a")
			api.want(wanted, "a")
		}
		api.want("stuck0", "SchedulerError: extender laggard: context deadline exceeded")
	})
}

func TestCallsThatHangAreBounded(t *testing.T) {
	scenario(t, func(api *server) {
		l := withSlowExtender(api)
		api.createMany("stuck", 500)
		api.start(Node("a"))
		api.pass(10 * time.Second)
		equal(api.t, "calls at once", l.count(0), maxExtenderAttempts)
	})
}

func TestAnExtenderThatAnswersSeesOnePodAtATimeAndLowerPrioritiesWait(t *testing.T) {
	scenario(t, func(api *server) {
		l := withSlowExtender(api)
		for i := range 20 {
			api.create(Pod(fmt.Sprint("wanted", i)).Priority(1).Requests("cpu=200m"))
		}
		api.start(Node("a"), Pod("plain").Requests("cpu=1"))
		api.pass(time.Second)
		api.want("wanted19", "a")
		api.want("plain", full)
		equal(api.t, "calls at once, and evictions", []int{l.count(0), len(api.seen().evictions)}, []int{1, 0})
	})
}

func TestASlowExtenderCostsNoEviction(t *testing.T) {
	scenario(t, func(api *server) {
		withSlowExtender(api).usual = 300 * time.Millisecond
		api.start(Node("a"), Pod("first"))
		api.pass(time.Second)
		api.create(whole("wanted").Priority(1))
		api.pass(time.Millisecond)
		api.create(whole("plain"))
		api.pass(time.Second)
		api.want("wanted", "a")
		equal(api.t, "evictions", len(api.seen().evictions), 0)
	})
}

func TestAnExtenderThatHangsOnBindingHoldsUpNoOtherPod(t *testing.T) {
	scenario(t, func(api *server) {
		withSlowExtender(api)
		api.onBind = func(_ int, node string) error {
			if node == "b" {
				<-api.t.Context().Done()
			}
			return nil
		}
		for i := range 100 {
			api.create(Pod(fmt.Sprint("wanted", i)).Tolerates("far").Requests("example.com/fpga=1"))
		}
		api.start(Node("a"), Node("b").Taint("far", v1.TaintEffectNoSchedule).Has("example.com/fpga=100"))
		api.pass(5 * time.Second)
		api.create(Pod("plain"))
		api.want("plain", "a")
	})
}
