package extender

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
)

// An offerRequest is the request of both filter and prioritize.
type offerRequest struct {
	Pod       wirePod
	Nodes     nodeList
	NodeNames list[string]
}

func (r *offerRequest) inNamesMode() bool { return len(r.Nodes.Items) == 0 }

type nodeList struct {
	Items list[wireNode] `json:"items"`
}

// A wireNode is a node as it was sent. Most are the ones that the cluster has,
// and need never be decoded.
type wireNode struct {
	name, version string
	text          jsontext.Value
}

func (n *wireNode) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	text, err := readObject(dec)
	if err != nil {
		return err
	}
	var head struct {
		Metadata struct {
			Name            string `json:"name"`
			ResourceVersion string `json:"resourceVersion"`
		} `json:"metadata"`
	}
	err = json.Unmarshal(text, &head, dec.Options())
	*n = wireNode{head.Metadata.Name, head.Metadata.ResourceVersion, text.Clone()}
	return err
}

func (n *wireNode) MarshalJSONTo(enc *jsontext.Encoder) error { return enc.WriteValue(n.text) }

// offerIn returns what a request offers. Where a node was sent whole, that
// version of it is the one to judge.
func (h *Handler) offerIn(r *offerRequest) (algorithm.Offer, error) {
	pod, err := r.Pod.get()
	switch {
	case err != nil:
		return algorithm.Offer{}, err
	case r.inNamesMode() && len(r.NodeNames) == 0:
		return algorithm.Offer{}, malformed(`the request offers no node; list some in "NodeNames", or in the "items" of "Nodes"`)
	case r.inNamesMode():
		return algorithm.Offer{Pod: pod, Nodes: r.NodeNames}, nil
	}

	h.nodesModeWarning.Do(func() {
		h.options.Logger.Warn("A scheduler is sending whole nodes. That is slow, and from 1.33 on it makes kube-scheduler score every node as idle; set nodeCacheCapable: true")
	})
	offer := algorithm.Offer{Pod: pod, Nodes: make([]string, len(r.Nodes.Items))}
	for i, item := range r.Nodes.Items {
		if offer.Nodes[i] = item.name; item.name == "" {
			return algorithm.Offer{}, malformed("Nodes.items[%d] has no metadata.name", i)
		}
		if !h.cluster.HasNodeAt(item.name, item.version) {
			node := &v1.Node{}
			if err := json.Unmarshal(item.text, node, lenient()); err != nil {
				return algorithm.Offer{}, malformed("Nodes.items[%d] is not a node: %.500v", i, err)
			}
			offer.Objects = append(offer.Objects, node)
		}
	}
	return offer, nil
}
