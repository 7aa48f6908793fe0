package extender

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine"
)

func scaled(totals []int64, mostPossible int64) []int64 {
	s, scores := newScale(totals, mostPossible), make([]int64, len(totals))
	for i, total := range totals {
		scores[i] = s.score(total)
	}
	return scores
}

func TestScoresKeepTheSizeOfDifferencesWhereTheyCan(t *testing.T) {
	for name, tc := range map[string]struct{ totals, want []int64 }{
		"equal totals say nothing":     {[]int64{70, 70}, []int64{0, 0}},
		"the whole range":              {[]int64{0, 100, 200}, []int64{0, 5, 10}},
		"a small lead is one step":     {[]int64{150, 151, 152}, []int64{0, 1, 2}},
		"leaders make room for others": {[]int64{0, 198, 199, 200}, []int64{0, 8, 9, 10}},
		"an unknown node is no rival":  {[]int64{engine.NotScored, 100, 140}, []int64{0, 0, 2}},
		"too many for a step each":     {[]int64{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 20, 21}, []int64{0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 9, 10}},
	} {
		if got := scaled(tc.totals, 200); !slices.Equal(got, tc.want) {
			t.Errorf("%s: %v gives %v, want %v", name, tc.totals, got, tc.want)
		}
	}
}

func TestScoresKeepTheRanking(t *testing.T) {
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		mostPossible := algorithm.MaxScore << random.IntN(36)
		totals := make([]int64, 1+random.IntN(20))
		for i := range totals {
			totals[i] = random.Int64N(int64(mostPossible)>>random.IntN(6) + 1)
		}
		slices.Sort(totals)
		totals = slices.Compact(totals)
		scores := scaled(totals, int64(mostPossible))
		last, steps := len(scores)-1, len(slices.Compact(slices.Clone(scores)))
		inRange := scores[0] == 0 && scores[last] <= 10
		losesARank := last <= 10 && steps != len(scores)
		bestIsTied := last > 0 && scores[last] == scores[last-1]
		if !slices.IsSorted(scores) || !inRange || losesARank || bestIsTied {
			t.Fatalf("seed %d: %v gives %v", seed, totals, scores)
		}
	}
}
