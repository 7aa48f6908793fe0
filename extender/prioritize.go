package extender

import (
	"context"
	"math"
	"slices"
	"strconv"

	extenderv1 "k8s.io/kube-scheduler/extender/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine"
)

func (h *Handler) prioritize(ctx context.Context, r request) (reply, error) {
	offer, err := h.readOffer(r)
	if err != nil {
		return nil, err
	}
	profile := h.tracker.profile.Load()
	totals, err := h.cluster.ScoreOffer(ctx, profile, offer.Offer)
	if err != nil {
		return nil, err
	}
	var weights int64 // a relaxed predicate can add more, which only widens the leads
	for _, priority := range profile.Priorities {
		weights += priority.Weight
	}
	return prioritizeReply{offer.Nodes, totals, newScale(totals, weights*algorithm.MaxScore)}, nil
}

// A prioritizeReply leaves out the nodes that score 0, which is what a scheduler gives a node that is not listed.
type prioritizeReply struct {
	nodes  []string
	totals []int64
	scale  scale
}

func (r prioritizeReply) appendTo(text []byte) []byte {
	return appendList(text, len(r.nodes), func(text []byte, i int) []byte {
		score := r.scale.score(r.totals[i])
		if score == 0 {
			return text
		}
		text = appendString(append(text, `{"Host":`...), r.nodes[i])
		text = strconv.AppendInt(append(text, `,"Score":`...), score, 10)
		return append(text, '}')
	})
}

const topScore = extenderv1.MaxExtenderPriority

// A scale maps the engine's totals onto the protocol's 0 to 10. Only differences
// matter to a scheduler, so the lowest total gets 0.
type scale struct {
	totals []int64 // distinct, and rising
	scores []int64 // of each
}

// newScale keeps every difference in rank if there are steps enough, and as much
// of the difference's size as then remains. If there are not, it stretches the
// totals over all the steps and keeps the last for the best.
func newScale(totals []int64, mostPossible int64) scale {
	var distinct []int64 // usually few
	for _, total := range totals {
		if i, seen := slices.BinarySearch(distinct, total); !seen && total != engine.NotScored {
			distinct = slices.Insert(distinct, i, total)
		}
	}
	s := scale{totals: distinct, scores: make([]int64, len(distinct))}
	last := int64(len(distinct) - 1)
	for i := int64(1); i <= last; i++ {
		lead := float64(distinct[i] - distinct[0])
		if last <= topScore {
			inProportion := int64(math.Round(lead / float64(max(mostPossible, 1)) * float64(topScore)))
			s.scores[i] = min(max(inProportion, s.scores[i-1]+1), topScore-(last-i))
		} else {
			s.scores[i] = int64(lead / float64(distinct[last]-distinct[0]) * float64(topScore))
		}
	}
	return s
}

func (s scale) score(total int64) int64 {
	if i, ok := slices.BinarySearch(s.totals, total); ok {
		return s.scores[i]
	}
	return 0
}
