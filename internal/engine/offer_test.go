package engine_test

import (
	"fmt"
	"reflect"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/testing/fixture"
)

func filterOffer(
	t *testing.T, c *engine.Cluster, profile *algorithm.Profile, offer engine.Offer, earlier ...*engine.InFlightPod,
) engine.OfferResult {
	t.Helper()
	s, err := c.FilterOffer(t.Context(), profile, offer, slices.Values(earlier))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func passed(offer engine.Offer, s engine.OfferResult) (nodes []string) {
	for i, refusal := range s.Refusals {
		if refusal == nil {
			nodes = append(nodes, offer.Nodes[i])
		}
	}
	return nodes
}

// offer returns a random pod with most of the nodes, some of which may be gone.
func (w *world) offer(name string) engine.Offer {
	offer := engine.Offer{Pod: w.withClaims(w.random.Pod(name)).Build()}
	for i := range w.random.Nodes {
		if !w.random.OneIn(5) {
			offer.Nodes = append(offer.Nodes, fmt.Sprint("n", i))
		}
	}
	return offer
}

// An offer with its own nodes and evicted pods must get the same results as a cluster in which
// those changes have really been made, and must leave the cluster unchanged.
func TestOffersAreJudgedInTheClusterTheyDescribe(t *testing.T) {
	profiles := churnProfiles(t)
	for seed := range *churnSeeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			w := newWorld(seed, 10)
			for step := range 40 {
				w.step()
				w.checkOfferWithChanges(t, profiles[step%len(profiles)], step)
			}
			w.wantNothingLeft(t)
		})
	}
}

// checkOfferWithChanges makes an offer that replaces one node and evicts a pod from it.
func (w *world) checkOfferWithChanges(t *testing.T, profile *algorithm.Profile, step int) {
	t.Helper()
	offer := w.offer("probe")
	before, supposed := w.rebuild(), w.rebuild()
	node := w.random.Node(w.random.NodeName()).Build()
	offer.Objects = []*v1.Node{node}
	supposed.Set(node)

	victim := w.pod().Named("victim").On(node.Name).With(func(p *v1.Pod) { p.UID = "victim" }).Build()
	offer.Nodes = append(offer.Nodes, node.Name)
	offer.Evicted = []types.UID{victim.UID}
	w.cluster.Set(victim)
	before.Set(victim)
	evicted := victim.DeepCopy()
	evicted.Spec.NodeName = ""
	supposed.Set(evicted) // what it asks of devices still counts as demand

	var want []string
	var wantRanks []int64
	for _, report := range explain(t, supposed, profile, offer.Pod).Nodes {
		if len(report.Refusals) == 0 {
			want = append(want, report.Name)
			wantRanks = append(wantRanks, report.Total)
		}
	}
	wantOffered := slices.DeleteFunc(slices.Clone(offer.Nodes), func(name string) bool { return !slices.Contains(want, name) })
	if got := passed(offer, filterOffer(t, w.cluster, profile, offer)); !slices.Equal(got, wantOffered) {
		t.Fatalf("step %d: %v pass, want %v", step, got, wantOffered)
	}
	offer.Nodes = want
	if slices.Contains(want, node.Name) {
		if ranks, err := w.cluster.ScoreOffer(t.Context(), profile, offer); err != nil || !slices.Equal(ranks, wantRanks) {
			t.Fatalf("step %d: the ranks are %v, %v; want %v", step, ranks, err, wantRanks)
		}
	}
	after, unchanged := explain(t, w.cluster, profile, offer.Pod), explain(t, before, profile, offer.Pod)
	if !reflect.DeepEqual(after, unchanged) {
		t.Fatalf("step %d: the offer changed the cluster (-before +after):\n%s", step, cmp.Diff(unchanged, after))
	}
	w.cluster.Delete(victim)
}

func TestAnAnswerThatAwaitsNobodyStandsWhereverEarlierPodsLand(t *testing.T) {
	profiles := churnProfiles(t)
	var answered, awaited int
	for seed := range 20 * *churnSeeds {
		w, profile := newWorld(seed, 5), profiles[seed%2]
		var earlier []*engine.InFlightPod
		var choices []engine.Offer // the same pods, each with the nodes that passed
		for i := range 6 {
			offer := w.offer(fmt.Sprint("queued-", i))
			result := filterOffer(t, w.cluster, profile, offer, earlier...)
			if result.Awaits != nil {
				awaited++
				continue
			}
			want := passed(offer, result)
			if len(earlier) > 0 {
				answered++
				w.checkWhereverPodsLand(t, seed, profile, offer, choices, want)
			}
			if result.Passed != nil {
				earlier = append(earlier, result.Passed)
				choices = append(choices, engine.Offer{Pod: offer.Pod, Nodes: want})
			}
		}
	}
	if answered == 0 || awaited == 0 {
		t.Errorf("%d answers were checked and %d pods waited; want some of each", answered, awaited)
	}
}

// checkWhereverPodsLand tries several random placements of the earlier pods. The same nodes must pass each time.
func (w *world) checkWhereverPodsLand(
	t *testing.T, seed uint64, profile *algorithm.Profile, offer engine.Offer, earlier []engine.Offer, want []string,
) {
	t.Helper()
	for range 8 {
		for _, other := range earlier {
			if !w.random.OneIn(4) {
				w.cluster.Assume(other.Pod, fixture.Pick(w.random, other.Nodes...))
			}
		}
		if got := passed(offer, filterOffer(t, w.cluster, profile, offer)); !slices.Equal(got, want) {
			t.Fatalf("seed %d: %s passed %v without waiting, but %v once earlier pods were placed", seed, offer.Pod.Name, want, got)
		}
		for _, other := range earlier {
			w.cluster.Forget(algorithm.IDOf(other.Pod))
		}
	}
}
