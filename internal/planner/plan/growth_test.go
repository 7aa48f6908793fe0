package plan

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestTheSearchForNodesFindsTheFewestThatHelp(t *testing.T) {
	for seed := range uint64(2000) {
		random := rand.New(rand.NewPCG(seed, 0))
		pending := []int{1 + random.IntN(200)}
		never := random.IntN(2) * random.IntN(pending[0]+1)
		for range pending[0] {
			pending = append(pending, max(never, pending[len(pending)-1]-random.IntN(1+int(seed%9))))
		}
		most := len(pending) - 1
		got, want := fewestNodes(most, func(nodes int) int { return pending[nodes] }), slices.Index(pending, pending[most])
		if got != want {
			t.Fatalf("seed %d: got %d nodes, want %d, of %v", seed, got, want, pending)
		}
	}
}

func TestTheSearchForNodesTakesFewTriesAtAnySize(t *testing.T) {
	for _, pods := range []int{100, 1000, 40_000} {
		tried := map[int]bool{}
		fewestNodes(pods, func(nodes int) int {
			tried[nodes] = true
			return max(0, pods-3*nodes)
		})
		if len(tried) > 4 {
			t.Errorf("%d pods took %d tries", pods, len(tried))
		}
	}
}
