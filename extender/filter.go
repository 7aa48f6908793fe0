package extender

import (
	"context"
	"errors"

	"github.com/berth-scheduler/berth/algorithm"
)

type filterReply struct {
	Nodes                      *nodeList         `json:",omitzero"`
	NodeNames                  []string          `json:",omitzero"`
	FailedNodes                map[string]string `json:",omitempty"`
	FailedAndUnresolvableNodes map[string]string `json:",omitempty"`
}

func (h *Handler) filter(ctx context.Context, request *offerRequest) (filterReply, error) {
	offer, err := h.offerIn(request)
	if err != nil {
		return filterReply{}, err
	}
	screening, err := h.gate.admit(ctx, offer)
	if err != nil {
		return filterReply{}, err
	}
	if screening.Passed == nil && screening.Unknown > 0 && !h.options.AtRest {
		// The watch is behind. A rejection would not be tried again when it catches up.
		return filterReply{}, errors.New("some of the nodes are not known yet, and none of the others will do")
	}

	reply := filterReply{FailedNodes: map[string]string{}, FailedAndUnresolvableNodes: map[string]string{}}
	texts := map[*algorithm.Refusal]string{}
	for i, refusal := range screening.Refusals {
		if refusal == nil {
			continue
		}
		if texts[refusal] == "" {
			texts[refusal] = describe(refusal)
		}
		if refusal.Unresolvable {
			reply.FailedAndUnresolvableNodes[offer.Nodes[i]] = texts[refusal]
		} else {
			reply.FailedNodes[offer.Nodes[i]] = texts[refusal]
		}
	}
	if request.inNamesMode() {
		reply.NodeNames = passing(request.NodeNames, screening)
	} else {
		reply.Nodes = &nodeList{passing(request.Nodes.Items, screening)}
	}
	return reply, nil
}

// describe names no node and no amount: a scheduler retries a pod at once, and
// without end, for as long as its reasons keep changing.
func describe(refusal *algorithm.Refusal) string {
	if refusal.Rule == "" {
		return refusal.Text
	}
	return refusal.Rule + ": " + refusal.Text
}

// passing narrows a list of the nodes offered, in place, to those that passed.
func passing[Item any](offered []Item, screening algorithm.Screening) []Item {
	passed := offered[:0]
	for i, item := range offered {
		if screening.Refusals[i] == nil {
			passed = append(passed, item)
		}
	}
	return passed
}
