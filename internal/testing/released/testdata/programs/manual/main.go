// Manual uses every Go name that docs/library.md and docs/listers.md showed at d5990f4, as they showed it.
// It is compiled, and never run.
package main

import (
	"context"
	"errors"
	"log"
	"log/slog"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"

	"github.com/berth-scheduler/berth/algorithm"
	_ "github.com/berth-scheduler/berth/algorithm/predicates"
	_ "github.com/berth-scheduler/berth/algorithm/priorities"
	"github.com/berth-scheduler/berth/cmd"
	"github.com/berth-scheduler/berth/extender"
	"github.com/berth-scheduler/berth/factory"
	"github.com/berth-scheduler/berth/listers"
	"github.com/berth-scheduler/berth/policy"
)

func main() {
	rules := factory.NewRegistry()
	err := rules.RegisterFitPredicate("OnLicensedHost", func(pod *v1.Pod, node *algorithm.Node) (bool, string, error) {
		return node.Labels["licensed"] == "yes", "node(s) had no licence", nil
	})
	check(err)
	fast := algorithm.PredicateFunc(fits).Reading(func(p *v1.Pod) algorithm.Reads { return algorithm.NodeObject(p.Labels["team"]) })
	check(factory.AddPredicate(rules, "SameTeam", fast))
	check(factory.AddPredicate(rules, "AtMost", atMost{Pods: 100}))
	check(factory.AddPriority(rules, "FewSiblings", fewSiblings{}, 1))
	cmd.Main(rules)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func fits(pod *v1.Pod, node *algorithm.Node) (bool, string, error) {
	return pod.Labels["team"] == node.Labels["team"], "node(s) belonged to another team", nil
}

const zones = algorithm.ByLabel(v1.LabelTopologyZone)

type atMost struct {
	Pods int64 `json:"pods"`
}

var _ algorithm.Watcher = atMost{}

func (atMost) Watches() []algorithm.Kind { return []algorithm.Kind{algorithm.Services} }

func (a atMost) Filter(_ context.Context, p *algorithm.Pod, v *algorithm.View) (algorithm.Filter, error) {
	if algorithm.Get[*v1.PersistentVolumeClaim](v, p.Namespace, "data") == nil {
		v.Warn(errors.New("there is no claim"))
	}
	everyone := algorithm.PodSelector{Namespaces: []string{p.Namespace}, Labels: labels.Everything()}
	tally := v.Tally(zones)
	tally.Add(v.Count(algorithm.PodQuery{Selectors: []algorithm.PodSelector{everyone}}), 1, v.All())
	tally.Add(v.Peers(p), 1, v.All())
	isEmpty := func(n *algorithm.Node) algorithm.Verdict { return algorithm.FitsIf(len(n.Pods()) == 0) }
	return algorithm.Filter{
		Check: func(n *algorithm.Node) algorithm.Verdict {
			pods, _ := tally.At(n)
			return algorithm.FitsIf(pods < a.Pods || len(n.Pods()) == 0)
		},
		Reads: algorithm.PerDomain(tally).ImpliedBy(isEmpty, algorithm.NodeAndPods("empty")),
	}, nil
}

type fewSiblings struct{}

func (fewSiblings) Scorer(_ context.Context, p *algorithm.Pod, v *algorithm.View, _ algorithm.NodeSet) (algorithm.Scorer, error) {
	siblings := v.Siblings(p)
	return algorithm.Scorer{
		Score: func(n *algorithm.Node) int64 { return algorithm.MaxScore / (1 + siblings.On(n)) },
		Reads: algorithm.Alike(zones, siblings),
	}, nil
}

func embed(ctx context.Context, client kubernetes.Interface, rules *factory.Registry) {
	p, err := policy.Load("policy.json")
	check(err)
	f := factory.NewConfigFactory(client, factory.Options{
		Registry:       rules,
		SchedulerName:  "berth",
		InitialBackoff: time.Second,
		MaxBackoff:     time.Minute,
		Clock:          clock.RealClock{},
		Logger:         slog.Default(),
		Metrics:        prometheus.NewRegistry(),
	})
	s, err := f.CreateFromConfig(p)
	check(err)
	s, err = f.Create()
	check(err)
	s, err = f.CreateFromProvider("DefaultProvider")
	check(err)
	s, err = f.CreateFromKeys([]string{"GeneralPredicates"}, []string{"LeastRequestedPriority"})
	check(err)
	profile, err := rules.Build(p)
	check(err)
	s, err = f.CreateFromProfiles(map[string]*algorithm.Profile{"berth": profile})
	check(err)

	check(s.Run(ctx))
	check(s.RunShadow(ctx))
	check(s.RunElected(ctx, func(ctx context.Context, lead func(term context.Context) (settled bool)) error {
		lead(ctx)
		return nil
	}))
	check(s.Reload(ctx, p))

	_ = []*cache.ListWatch{
		f.UnassignedPodListWatch(), f.AssignedPodListWatch(), f.NodeListWatch(), f.NamespaceListWatch(), f.ServiceListWatch(),
		f.PersistentVolumeClaimListWatch(), f.PersistentVolumeListWatch(),
		f.ReplicationControllerListWatch(), f.ReplicaSetListWatch(), f.StatefulSetListWatch(),
	}
}

func judge(ctx context.Context, rules *factory.Registry, p *policy.Policy, node *v1.Node, pod *v1.Pod) {
	profile, err := rules.Build(p)
	check(err)
	var cluster *algorithm.Cluster = algorithm.NewCluster(clock.RealClock{})
	cluster.Set(node)
	placement, err := cluster.Place(ctx, profile, pod, 0)
	check(err)
	explanation, err := cluster.Explain(ctx, profile, pod, 0)
	check(err)
	preemption, err := cluster.Preempt(ctx, profile, pod, placement.Rejection, 0)
	check(err)
	log.Print(placement.Node, placement.Rejection.Message, explanation.Nodes[0].Name, preemption.Node, preemption.Victims[0].Name)
}

func extend(ctx context.Context, f *factory.ConfigFactory, rules *factory.Registry, p *policy.Policy, node *v1.Node) {
	mux := http.NewServeMux()
	e, err := f.CreateExtender(p, factory.ExtenderOptions{})
	check(err)
	mux.Handle("/berth/", http.StripPrefix("/berth", e))
	check(e.Run(ctx))
	check(e.Reload(ctx, p))

	profile, err := rules.BuildExtender(p)
	check(err)
	handler := extender.NewHandler(algorithm.NewCluster(clock.RealClock{}), profile, extender.Options{AtRest: true})
	handler.Set(node)
	mux.Handle("/", handler)
}

func list(ctx context.Context, client kubernetes.Interface, node *v1.Node, pod *v1.Pod, service *v1.Service) {
	registry := factory.NewConfigFactory(client, factory.Options{}).NewListers(ctx)
	pods, err := registry.UnschedulablePods().List(ctx, nil)
	check(err)
	budgets, err := registry.PodDisruptionBudgets().ForPod(ctx, pods[0])
	check(err)
	log.Print(budgets[0].Spec.MinAvailable)
	pods, err = registry.Pods().In("shop").List(ctx, labels.Everything())
	check(err)

	registry = listers.New(ctx, client, "shop")
	registry = listers.FromObjects(node, pod, service)

	lists[*v1.Node](registry.Nodes(), registry.ReadyNodes(), registry.Nodes().In(""))
	lists[*v1.Pod](registry.Pods(), registry.FinishedPods(), registry.ScheduledPods(), registry.UnschedulablePods())
	lists[*v1.Pod](registry.UnprocessedPods("berth", "default-scheduler"))
	lists[*v1.PersistentVolumeClaim](registry.PersistentVolumeClaims())
	lists[*v1.PersistentVolume](registry.PersistentVolumes())
	lists[*v1.ConfigMap](registry.ConfigMaps("shop"))
	lists[*v1.Service](registry.Services().In("shop"))
	selects[*v1.Service](registry.Services())
	selects[*policyv1.PodDisruptionBudget](registry.PodDisruptionBudgets())
	selects[*appsv1.DaemonSet](registry.DaemonSets())
	selects[*v1.ReplicationController](registry.ReplicationControllers())
	selects[*appsv1.ReplicaSet](registry.ReplicaSets())
	selects[*appsv1.StatefulSet](registry.StatefulSets())
	selects[*batchv1.Job](registry.Jobs())
}

type lister[T any] interface {
	List(ctx context.Context, selector labels.Selector) ([]T, error)
	Get(ctx context.Context, namespace, name string) (T, error)
}

type selectingLister[T any] interface {
	lister[T]
	ForPod(ctx context.Context, pod *v1.Pod) ([]T, error)
}

func lists[T any](...lister[T]) {}

func selects[T any](selectingLister[T]) {}
