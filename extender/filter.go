package extender

import (
	"context"
	"errors"

	"github.com/berth-scheduler/berth/algorithm"
)

func (h *Handler) filter(ctx context.Context, r request) (reply, error) {
	offer, err := h.readOffer(r)
	if err != nil {
		return nil, err
	}
	profile := h.tracker.profile.Load()
	judge := h.tracker.filterAndTrack
	if r.dryRun || h.options.AtRest {
		judge = h.tracker.filter
	}
	result, err := judge(ctx, offer.Offer)
	if err != nil {
		return nil, err
	}
	if result.Passed == nil && result.Unknown > 0 && !h.options.AtRest {
		// The watch is behind. A rejection would not be tried again when it catches up.
		return nil, errors.New("some of the nodes are not known yet, and none of the others will do")
	}
	h.relaxing.note(algorithm.IDOf(offer.Pod), result, r.dryRun)
	if !r.dryRun {
		h.reporter.filtered(profile, offer.Pod, result)
	}
	return filterReply{offer, result.Refusals}, nil
}

// A filterReply is in the mode of its request.
type filterReply struct {
	offer    *wireOffer
	refusals []*algorithm.Refusal
}

func (r filterReply) appendTo(text []byte) []byte {
	if r.offer.whole == nil {
		text = r.appendPassed(append(text, `{"NodeNames":`...))
	} else {
		text = r.appendPassed(append(text, `{"Nodes":{"items":`...))
		text = append(text, '}')
	}
	text = r.appendFailed(text, `,"FailedNodes":`, false)
	text = r.appendFailed(text, `,"FailedAndUnresolvableNodes":`, true)
	return append(text, '}')
}

func (r filterReply) appendPassed(text []byte) []byte {
	return appendList(text, len(r.refusals), func(text []byte, i int) []byte {
		switch {
		case r.refusals[i] != nil:
			return text
		case r.offer.whole != nil:
			return append(text, r.offer.whole[i].text...)
		}
		return appendString(text, r.offer.Nodes[i])
	})
}

// appendFailed adds a map of reasons under the key, unless it would be empty.
func (r filterReply) appendFailed(text []byte, key string, unresolvable bool) []byte {
	lead := key + "{"
	for i, refusal := range r.refusals {
		if refusal != nil && refusal.Unresolvable == unresolvable {
			text = append(text, lead...)
			text = appendString(text, r.offer.Nodes[i])
			text = append(text, ':')
			text = appendString(text, describe(refusal))
			lead = ","
		}
	}
	if lead == "," {
		text = append(text, '}')
	}
	return text
}

// describe names no node and no amount: a scheduler retries a pod at once, and
// without end, for as long as its reasons keep changing.
func describe(refusal *algorithm.Refusal) string {
	if refusal.Rule == "" {
		return refusal.Text
	}
	return refusal.Rule + ": " + refusal.Text
}
