package cmd_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"
	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	. "github.com/berth-scheduler/berth/internal/testing/fixture"
	"github.com/berth-scheduler/berth/internal/testing/testcluster"
)

var (
	besideSeeds = flag.Uint64("beside.seeds", 1,
		"how often berth and kube-scheduler race for the same nodes, with a backlog and with a stream")
	besideNodes = flag.Int("beside.nodes", 10, "the nodes that they race for, each with room for 10 of 12 pods")
)

func (c installation) createNodes(t testing.TB, nodes int) {
	for i := range nodes {
		c.Create(t, Node(fmt.Sprint("n", i)).Has("cpu=10"))
	}
}

// createPods makes one-core pods, so many a second, and removes them when the test ends.
func (c installation) createPods(t testing.TB, schedulers []string, perSecond rate.Limit) {
	pods, pace := c.Client.CoreV1().Pods(metav1.NamespaceDefault), rate.NewLimiter(perSecond, 1)
	t.Cleanup(func() { c.removePods(t) })
	var creating errgroup.Group
	creating.SetLimit(8)
	for i, scheduler := range schedulers {
		creating.Go(func() error {
			if err := pace.Wait(t.Context()); err != nil {
				return err
			}
			_, err := pods.Create(t.Context(), podFor(scheduler, fmt.Sprint("p", i)).Requests("cpu=1").Build(), metav1.CreateOptions{})
			return err
		})
	}
	if err := creating.Wait(); err != nil {
		t.Fatal(err)
	}
}

func (c installation) removePods(t testing.TB) {
	ctx := context.WithoutCancel(t.Context())
	atOnce := metav1.DeleteOptions{GracePeriodSeconds: new(int64)}
	err := c.Client.CoreV1().Pods(metav1.NamespaceDefault).DeleteCollection(ctx, atOnce, metav1.ListOptions{})
	if err != nil {
		t.Error(err)
	}
}

// countPods counts the pods on each node, and those that have neither a node nor been found unschedulable.
func (c installation) countPods(t testing.TB) (byNode map[string]int, bound, undecided int) {
	byNode = map[string]int{}
	for _, pod := range Must(c.Client.CoreV1().Pods(metav1.NamespaceDefault).List(t.Context(), metav1.ListOptions{})).Items {
		if pod.Spec.NodeName != "" {
			byNode[pod.Spec.NodeName]++
			bound++
		} else if !strings.HasPrefix(testcluster.Fate(&pod), v1.PodReasonUnschedulable) {
			undecided++
		}
	}
	return byNode, bound, undecided
}

// eventuallySlowly is for a condition that lists every pod, which would otherwise take the server's time from the schedulers.
func eventuallySlowly(t testing.TB, what string, condition func() bool) {
	testcluster.EventuallyWithin(t, 20*time.Minute, what, condition)
}

func (c installation) sharesNodes(t *testing.T) {
	c.createNodes(t, *besideNodes)
	for seed := range *besideSeeds {
		for _, arrival := range []string{"backlog", "stream"} {
			t.Run(fmt.Sprintf("%s/seed=%d", arrival, seed), func(t *testing.T) { c.race(t, seed, arrival == "backlog") })
		}
	}
}

func (c installation) race(t *testing.T, seed uint64, backlog bool) {
	random, schedulers := rand.New(rand.NewPCG(seed, 0)), make([]string, 12**besideNodes)
	for i := range schedulers {
		schedulers[i] = []string{"berth", v1.DefaultSchedulerName}[random.IntN(2)]
	}
	if backlog {
		c.createPods(t, schedulers, rate.Inf)
	}
	p := c.start(t, "berth")
	c.route(t, p)
	p.awaitText(t, "/metrics", "berth_webhook_reachable 1")
	// It starts now, so that both begin on a backlog at about the same time.
	testcluster.RunKubeScheduler(t, testcluster.Current, "--kubeconfig", c.Kubeconfig, "--kube-api-qps", []string{"50", "5000"}[seed%2])
	if !backlog {
		p.awaitLog(t, "Scheduling pods")
		c.createPods(t, schedulers, rate.Limit(100+random.IntN(200)))
	}
	var byNode map[string]int
	eventuallySlowly(t, "the nodes to be full, and every pod decided", func() bool {
		var bound, undecided int
		byNode, bound, undecided = c.countPods(t)
		return undecided == 0 && bound >= 10**besideNodes
	})
	for node, pods := range byNode {
		if pods > 10 {
			t.Errorf("%s has %d pods, and room for 10", node, pods)
		}
	}
	t.Logf("the webhook allowed %s Bindings, refused %s and could not judge %s", p.metric(t, `berth_webhook_reviews_total{result="allowed"}`),
		p.metric(t, `berth_webhook_reviews_total{result="refused"}`), p.metric(t, `berth_webhook_reviews_total{result="unknown"}`))
	p.Stop(t)
}

func (c installation) bind(t testing.TB, pod PodBuilder, node string) error {
	built := pod.Build()
	binding := &v1.Binding{ObjectMeta: metav1.ObjectMeta{Name: built.Name}, Target: v1.ObjectReference{Kind: "Node", Name: node}}
	return c.Client.CoreV1().Pods(built.Namespace).Bind(t.Context(), binding, metav1.CreateOptions{})
}

// The webhook refuses another scheduler's pod on a node that berth has filled. It must let through berth's
// own pod, the pods of kube-system and, once berth has stopped answering, every pod.
func (c installation) refusesOnlyWhatItMay(t *testing.T) {
	whole := podFor(v1.DefaultSchedulerName, "other").Requests("cpu=4")
	own := Plain(&v1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: home, Name: "berth-7d4b9-x"}, Spec: c.template(t, "berth").Spec})
	c.Create(t, Node("a"), GPUs(), Devices("a", 1), DeviceClaim("first", 1), DeviceClaim("second", 1))
	c.Create(t, Pod("ours").Requests("cpu=4").Uses("first"), whole, whole.In(metav1.NamespaceSystem), whole.Named("later"), own)
	lastLeader := Pod("on-a-dead-node").In(home).On("elsewhere").With(func(p *v1.Pod) {
		p.Spec = c.template(t, "berth").Spec
		p.Spec.NodeName = "elsewhere"
		p.Labels = Must(c.Client.CoreV1().Services(home).Get(t.Context(), "berth-webhook", metav1.GetOptions{})).Spec.Selector
	})
	c.Create(t, lastLeader)
	p := c.start(t, "berth")
	c.route(t, p)
	c.Await(t, "ours", "a")

	configurations := c.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	removeCA := []byte(`[{"op": "remove", "path": "/webhooks/1/clientConfig/caBundle"}]`)
	Must(configurations.Patch(t.Context(), "berth."+home, types.JSONPatchType, removeCA, metav1.PatchOptions{}))
	testcluster.EventuallyWithin(t, 20*time.Second, "the certificate to be put back before the next probe", func() bool {
		return Must(configurations.Get(t.Context(), "berth."+home, metav1.GetOptions{})).Webhooks[1].ClientConfig.CABundle != nil
	})

	err := c.bind(t, whole, "a")
	if !apierrors.IsConflict(err) || !strings.Contains(err.Error(), "berth has promised the room on a to another pod: Insufficient cpu") {
		t.Errorf("binding another scheduler's pod gives %v", err)
	}
	claims := c.Client.ResourceV1().ResourceClaims(metav1.NamespaceDefault)
	second := Must(claims.Get(t.Context(), "second", metav1.GetOptions{}))
	first := Must(claims.Get(t.Context(), "first", metav1.GetOptions{}))
	second.Status = resourcev1.ResourceClaimStatus{Allocation: first.Status.Allocation}
	_, err = claims.UpdateStatus(t.Context(), second, metav1.UpdateOptions{})
	if !apierrors.IsConflict(err) || !strings.Contains(err.Error(), "gpu-0 has been given to another claim") {
		t.Errorf("allocating the device again gives %v", err)
	}
	reviews := p.metric(t, `berth_webhook_reviews_total{result="allowed"}`)
	for _, spared := range []PodBuilder{whole.In(metav1.NamespaceSystem), whole.In(home).Named("berth-7d4b9-x")} {
		if err := c.bind(t, spared, "a"); err != nil {
			t.Error(err)
		}
	}
	if now := p.metric(t, `berth_webhook_reviews_total{result="allowed"}`); now != reviews {
		t.Error("the webhook was asked about a pod that must never wait for it")
	}

	p.Signal(syscall.SIGSTOP)
	if err := c.bind(t, whole, "a"); err != nil {
		t.Errorf("while berth hangs: %v", err)
	}
	p.Signal(syscall.SIGKILL)
	c.Create(t, Node("b"))
	testcluster.RunKubeScheduler(t, testcluster.Current, "--kubeconfig", c.Kubeconfig)
	c.Await(t, "later", "b")
	c.sh(t, "kubectl -n "+home+` delete lease berth; kubectl patch resourceclaim first --type=merge -p '{"metadata": {"finalizers": null}}'`)
}

// BenchmarkKubeSchedulerBeside compares kube-scheduler's rate while berth's webhook sees
// each of its Bindings with its rate while there is none: at its default limit on requests, a raised one, and one that it never reaches.
func BenchmarkKubeSchedulerBeside(b *testing.B) {
	const nodes, pods = 200, 1500
	c := installation{testcluster.Start(b)}
	c.Create(b, Namespace(home, ""))
	c.createNodes(b, nodes)
	schedulers := slices.Repeat([]string{v1.DefaultSchedulerName}, pods)
	timeOf := func(qps string) time.Duration {
		c.createPods(b, schedulers, rate.Inf)
		defer c.removePods(b)
		version := Must(c.Client.CoreV1().Pods("").List(b.Context(), metav1.ListOptions{Limit: 1})).ResourceVersion
		bound := Must(c.Client.CoreV1().Pods(metav1.NamespaceDefault).Watch(b.Context(), metav1.ListOptions{
			ResourceVersion: version, FieldSelector: "spec.nodeName!=",
		}))
		defer bound.Stop()
		took := make(chan time.Duration)
		go func() {
			<-bound.ResultChan()
			began := time.Now()
			for range pods - 1 {
				<-bound.ResultChan()
			}
			took <- time.Since(began)
		}()
		kube := testcluster.RunKubeScheduler(b, testcluster.Current, "--kubeconfig", c.Kubeconfig, "--kube-api-qps", qps)
		defer kube.Signal(syscall.SIGKILL)
		return <-took
	}
	for b.Loop() {
		for _, qps := range []string{"50", "200", "5000"} {
			alone := timeOf(qps)
			c.asInTheManual(b, "helm install")
			p := c.start(b, "berth")
			c.route(b, p)
			p.awaitLog(b, "Scheduling pods")
			beside := timeOf(qps)
			for _, result := range []string{"allowed", "unknown"} {
				reviews := Must(strconv.ParseFloat(p.metric(b, `berth_webhook_reviews_total{result="`+result+`"}`), 64))
				b.ReportMetric(reviews/pods, result+"-at-qps-"+qps)
			}
			p.Stop(b)
			c.asInTheManual(b, "helm uninstall")
			b.ReportMetric(pods/alone.Seconds(), "pods/s-alone-at-qps-"+qps)
			b.ReportMetric(alone.Seconds()/beside.Seconds(), "share-at-qps-"+qps)
		}
	}
}

// route stands in for the webhook's Service: it waits for that to select the replica's pod, and then sends the calls to its process.
func (c installation) route(t testing.TB, p replica) {
	t.Helper()
	services := c.Client.CoreV1().Services(home)
	selector := labels.Set(Must(services.Get(t.Context(), "berth-webhook", metav1.GetOptions{})).Spec.Selector).String()
	testcluster.Eventually(t, "the Service to select the leader", func() bool {
		selected := Must(c.Client.CoreV1().Pods(home).List(t.Context(), metav1.ListOptions{LabelSelector: selector})).Items
		return len(selected) == 1 && selected[0].Name == p.pod
	})
	toLocalhost := []byte(`{"spec": {"type": "ExternalName", "externalName": "localhost"}}`)
	Must(services.Patch(t.Context(), "berth-webhook", types.MergePatchType, toLocalhost, metav1.PatchOptions{}))
	_, port, _ := net.SplitHostPort(p.addressAfter(t, "https=true"))
	patch := fmt.Appendf(nil, `[{"op": "add", "path": "/webhooks/0/clientConfig/service/port", "value": %[1]s},
		{"op": "add", "path": "/webhooks/1/clientConfig/service/port", "value": %[1]s}]`, port)
	configurations := c.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	Must(configurations.Patch(t.Context(), "berth."+home, types.JSONPatchType, patch, metav1.PatchOptions{}))
}
