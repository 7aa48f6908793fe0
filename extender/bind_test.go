package extender_test

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"

	"github.com/berth-scheduler/berth/extender"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
)

var pods = v1.SchemeGroupVersion.WithResource("pods")

// A binder is a rig on a fake API server whose watch never delivers anything.
type binder struct {
	*rig
	server *fake.Clientset
	sent   []string // "uid>node"
	// onBind, if set, stands in for the server's answer. It calls land to have the Binding take effect.
	onBind func(land func() error) error
}

func bindArgs(t *testing.T, test func(*testing.T, *binder)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		b := &binder{server: fake.NewSimpleClientset(big("p").Build(), big("q").Build())}
		b.server.PrependReactor("create", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
			request := action.(clienttesting.CreateAction).GetObject().(*v1.Binding)
			b.sent = append(b.sent, string(request.UID)+">"+request.Target.Name)
			land := func() error { return b.store(big(request.Name).On(request.Target.Name)) }
			if b.onBind != nil {
				return true, nil, b.onBind(land)
			}
			return true, nil, land()
		})
		b.rig = newRig(t, extender.Options{Binder: b.server.CoreV1()})
		go b.Run(t.Context())
		test(t, b)
	})
}

// big returns a pod of which a node holds one.
func big(name string) PodBuilder { return pod(name).Requests("cpu=3") }

func (b *binder) store(p PodBuilder) error {
	return b.server.Tracker().Update(pods, p.Build(), "default")
}

// free returns the nodes that have room for another pod, or "waiting".
func (b *binder) free() string {
	probe := big("probe").With(func(p *v1.Pod) { p.UID = "" })
	defer b.Delete(probe.Build())
	return b.later(probe, "a b")()
}

// bind returns the reply's Error.
func (r *rig) bind(builder PodBuilder, node string) string {
	p := builder.Build()
	args := extenderv1.ExtenderBindingArgs{PodNamespace: p.Namespace, PodName: p.Name, PodUID: p.UID, Node: node}
	return ask[extenderv1.ExtenderBindingResult](r, "bind", args).Error
}

func TestBindCountsThePodAtOnceAndCanBeRepeated(t *testing.T) {
	bindArgs(t, func(t *testing.T, b *binder) {
		b.filter(big("p"), "a b")
		next := b.later(big("q"), "a")
		equal(t, "error", b.bind(big("p"), "a"), "")
		equal(t, "the waiting pod", next(), "")

		equal(t, "error of a repeat", b.bind(big("p"), "a"), "")
		equal(t, "error for another node", b.bind(big("p"), "b"), "berth: default/p is already bound to a")
		equal(t, "Bindings", b.sent, []string{"p>a"})
		<-time.After(time.Hour)
		equal(t, "free, long after", b.free(), "b")
		equal(t, "room beside it", b.filter(pod("small").Requests("cpu=1"), "a"), "a")
	})
}

func TestBindChecksThePolicyAgain(t *testing.T) {
	bindArgs(t, func(t *testing.T, b *binder) {
		equal(t, "the first", b.bind(big("p"), "a"), "")
		equal(t, "the second", b.bind(big("q"), "a"), "berth: the Policy does not let default/q onto a: "+noCPU)
		contains(t, b.bind(big("q"), "nowhere"), "not known to berth")
		equal(t, "Bindings", b.sent, []string{"p>a"})
	})
}

func TestALateBindSparesANamesake(t *testing.T) {
	namesake := big("p").With(func(p *v1.Pod) { p.UID = "new" })
	bindArgs(t, func(t *testing.T, b *binder) {
		b.filter(big("p"), "a b")
		check(t, b.store(namesake))
		equal(t, "error", b.bind(big("p"), "a"), "berth: default/p with the UID p is gone")
		equal(t, "the namesake", b.later(namesake, "a b")(), "a b")
	})
	bindArgs(t, func(t *testing.T, b *binder) {
		b.onBind = func(func() error) error {
			return errors.Join(b.store(namesake), apierrors.NewConflict(pods.GroupResource(), "p", errors.New("another UID")))
		}
		contains(t, b.bind(big("p"), "a"), "another UID")
		equal(t, "Bindings", b.sent, []string{"p>a"})
		equal(t, "the namesake", b.later(namesake, "a b")(), "a b")
	})
}

func TestOnlyADefiniteRefusalFreesTheRoomAtOnce(t *testing.T) {
	refused := apierrors.NewForbidden(pods.GroupResource(), "p", errors.New("no"))
	broken := apierrors.NewInternalError(errors.New("etcd is away"))
	for name, tc := range map[string]struct {
		onBind              func(land func() error) error
		failed              bool
		freeNow, freeInTime string
	}{
		"refused":                {func(func() error) error { return refused }, true, "a b", "a b"},
		"failed":                 {func(func() error) error { return broken }, true, "b", "a b"},
		"landed, but reply lost": {func(land func() error) error { return errors.Join(land(), broken) }, false, "b", "b"},
		"failed, and landed late": {func(land func() error) error {
			time.AfterFunc(time.Second, func() { _ = land() })
			return broken
		}, true, "b", "b"},
	} {
		t.Run(name, func(t *testing.T) {
			bindArgs(t, func(t *testing.T, b *binder) {
				b.onBind = tc.onBind
				equal(t, "failed", b.bind(big("p"), "a") != "", tc.failed)
				equal(t, "free now", b.free(), tc.freeNow)
				<-time.After(59 * time.Second)
				equal(t, "free while a Binding can land", b.free(), tc.freeNow)
				<-time.After(2*extender.DefaultHoldLimit + time.Second)
				equal(t, "free in time", b.free(), tc.freeInTime)
			})
		})
	}
}

func TestAPodWhoseBindingMayStillLandIsBoundToNoOtherNode(t *testing.T) {
	bindArgs(t, func(t *testing.T, b *binder) {
		b.onBind = func(func() error) error { return apierrors.NewTimeoutError("slow", 0) }
		b.bind(big("p"), "a")
		contains(t, b.bind(big("p"), "b"), "an earlier Binding of default/p to a may still land")
		b.onBind = func(func() error) error { return apierrors.NewTooManyRequests("busy", 0) }
		b.bind(big("p"), "a")
		equal(t, "free after a repeat was refused", b.free(), "b")
	})
}

func TestAPodThatCameAndWentUnwatchedIsForgotten(t *testing.T) {
	bindArgs(t, func(t *testing.T, b *binder) {
		b.bind(big("p"), "a")
		check(t, b.server.Tracker().Delete(pods, "default", "p"))
		<-time.After(2*extender.DefaultHoldLimit + time.Second)
		equal(t, "free", b.free(), "a b")
	})
}

func TestOnlyBindCallsTheServerAndOnlyUntilTheWatchConfirmsIt(t *testing.T) {
	bindArgs(t, func(t *testing.T, b *binder) {
		b.filter(big("p"), "a b")
		ask[extenderv1.HostPriorityList](b.rig, "prioritize", offer(big("p"), "a b"))
		equal(t, "calls before the bind", len(b.server.Actions()), 0)
		b.bind(big("p"), "a")
		b.set(big("p").On("a"))
		<-time.After(time.Hour)
		equal(t, "calls", len(b.server.Actions()), 2)
	})
}
