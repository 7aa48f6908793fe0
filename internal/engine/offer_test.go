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

func screen(t *testing.T, c *engine.Cluster, profile *algorithm.Profile, offer engine.Offer, earlier ...*engine.InFlightPod) engine.OfferResult {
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

// An offer with other nodes and evicted pods must be judged as a cluster that
// really is so would judge it, and must leave no mark.
func TestOffersAreJudgedInTheClusterTheyDescribe(t *testing.T) {
	profiles := churnProfiles(t)
	for seed := range *churnSeeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			w := newWorld(seed, 10)
			for step := range 40 {
				w.step()
				profile, offer := profiles[step%len(profiles)], w.offer("probe")
				before, supposed := w.rebuild(), w.rebuild()
				node := w.random.Node(w.random.NodeName()).Build()
				offer.Objects = []*v1.Node{node}
				supposed.Set(node)

				victim := w.pod().Named("victim").On(node.Name).With(func(p *v1.Pod) { p.UID = "victim" }).Build()
				offer.Nodes, offer.Evicted = append(offer.Nodes, node.Name), []types.UID{victim.UID}
				w.cluster.Set(victim)
				before.Set(victim)

				var want []string
				var wantRanks []int64
				reports := explain(t, supposed, profile, offer.Pod).Nodes
				for _, report := range reports {
					if len(report.Refusals) == 0 {
						want, wantRanks = append(want, report.Name), append(wantRanks, report.Total)
					}
				}
				wantOffered := slices.DeleteFunc(slices.Clone(offer.Nodes), func(name string) bool { return !slices.Contains(want, name) })
				if got := passed(offer, screen(t, w.cluster, profile, offer)); !slices.Equal(got, wantOffered) {
					t.Fatalf("step %d: %v pass, want %v", step, got, wantOffered)
				}
				if offer.Nodes = want; slices.Contains(want, node.Name) {
					if ranks, err := w.cluster.ScoreOffer(t.Context(), profile, offer); err != nil || !slices.Equal(ranks, wantRanks) {
						t.Fatalf("step %d: the ranks are %v, %v; want %v", step, ranks, err, wantRanks)
					}
				}
				if got, want := explain(t, w.cluster, profile, offer.Pod), explain(t, before, profile, offer.Pod); !reflect.DeepEqual(got, want) {
					t.Fatalf("step %d: the offer left a mark (-before +after):\n%s", step, cmp.Diff(want, got))
				}
				w.cluster.Delete(victim)
			}
			if left := w.empty(); len(left) > 0 {
				t.Errorf("with every object deleted, the cluster still holds %v", left)
			}
		})
	}
}

func TestAnAnswerThatAwaitsNobodyStandsWhereverEarlierPodsLand(t *testing.T) {
	profiles := churnProfiles(t)
	var answered, awaited int
	for seed := range 20 * *churnSeeds {
		w, profile := newWorld(seed, 5), profiles[seed%2]
		var earlier []*engine.InFlightPod
		choices := map[*v1.Pod][]string{}
		for i := range 6 {
			offer := w.offer(fmt.Sprint("queued-", i))
			s := screen(t, w.cluster, profile, offer, earlier...)
			if s.Awaits != nil {
				awaited++
				continue
			}
			for try := 0; try < 8 && len(earlier) > 0; try++ {
				answered++
				for _, u := range earlier {
					for pod, nodes := range choices {
						if algorithm.IDOf(pod) == u.ID() && !w.random.OneIn(4) {
							w.cluster.Assume(pod, fixture.Pick(w.random, nodes...))
						}
					}
				}
				if got, want := passed(offer, screen(t, w.cluster, profile, offer)), passed(offer, s); !slices.Equal(got, want) {
					t.Fatalf("seed %d: %s passed %v without waiting, but %v once earlier pods were placed", seed, offer.Pod.Name, want, got)
				}
				for _, u := range earlier {
					w.cluster.Forget(u.ID())
				}
			}
			if s.Passed != nil {
				earlier, choices[offer.Pod] = append(earlier, s.Passed), passed(offer, s)
			}
		}
	}
	if answered == 0 || awaited == 0 {
		t.Errorf("%d answers were checked and %d pods waited; want some of each", answered, awaited)
	}
}
