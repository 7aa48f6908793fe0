package extender

import (
	"cmp"
	"context"
	"maps"

	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine"
)

type preemptRequest struct {
	Pod wirePod
	// The first of each pair is for nodes mode. The second pair is how the types
	// that Kubernetes published up to 1.16 spell the first.
	NodeNameToVictims, NodeNameToMetaVictims map[string]victims
	NodeToVictims, NodeToMetaVictims         map[string]victims
}

type preemptReply struct {
	NodeNameToMetaVictims map[string]victims
}

func (r preemptReply) appendTo(text []byte) []byte { return appendJSON(text, r) }

type victims struct {
	Pods             list[victim]
	NumPDBViolations int64
}

// A victim is read from a whole pod or from a UID alone, and written as the latter.
type victim struct {
	UID      types.UID
	Metadata struct{ UID types.UID } `json:",omitzero"`
}

// normalize leaves each victim with only a UID, as the reply needs, and returns those UIDs.
func (v victims) normalize(node string) ([]types.UID, error) {
	var uids []types.UID
	for i, pod := range v.Pods {
		uid := cmp.Or(pod.UID, pod.Metadata.UID)
		if uid == "" {
			return nil, malformed("victim %d on the node %.300q has no UID", i, node)
		}
		v.Pods[i] = victim{UID: uid}
		uids = append(uids, uid)
	}
	return uids, nil
}

// preempt keeps the nodes that the pod would pass once their victims were gone.
func (h *Handler) preempt(ctx context.Context, r request) (reply, error) {
	var args preemptRequest
	if err := decode(r, &args); err != nil {
		return nil, err
	}
	pod, err := args.Pod.get()
	if err != nil {
		return nil, err
	}
	candidates := map[string]victims{}
	for _, some := range []map[string]victims{args.NodeToVictims, args.NodeToMetaVictims, args.NodeNameToVictims, args.NodeNameToMetaVictims} {
		maps.Copy(candidates, some)
	}
	if len(candidates) == 0 {
		return nil, malformed(`the request offers no node; list some in "NodeNameToMetaVictims" or "NodeNameToVictims"`)
	}

	if len(candidates) > maxListLength {
		return nil, malformed("%v", errListTooLong)
	}

	kept := map[string]victims{}
	if h.isOnlyWaiting(algorithm.IDOf(pod)) {
		return preemptReply{kept}, nil
	}
	for node, chosen := range candidates {
		evicted, err := chosen.normalize(node)
		if err != nil {
			return nil, err
		}
		if evicted == nil {
			continue // berth chooses no victims, and a node without any would fail the whole preemption
		}
		result, err := h.tracker.filter(ctx, engine.Offer{Pod: pod, Nodes: []string{node}, Evicted: evicted})
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		if result.Passed != nil {
			kept[node] = chosen
		}
	}
	return preemptReply{kept}, nil
}
