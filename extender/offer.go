package extender

import (
	"bytes"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/kube/limits"
)

// A wireOffer is a request to filter or to prioritize. It is not modified once read.
type wireOffer struct {
	engine.Offer
	whole []wireNode // in nodes mode
	body  []byte     // in names mode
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

func (h *Handler) readOffer(r request) (*wireOffer, error) {
	// Where every node passes filter, the request to prioritize is the same one.
	if last := h.lastOffer.Load(); last != nil && bytes.Equal(last.body, r.body) {
		return last, nil
	}
	var args struct {
		Pod       wirePod
		Nodes     struct{ Items list[wireNode] }
		NodeNames nameList
	}
	if err := decode(r, &args); err != nil {
		return nil, err
	}
	pod, err := args.Pod.get()
	switch {
	case err != nil:
		return nil, err
	case len(args.Nodes.Items) > 0:
		return h.offerOfWholeNodes(pod, args.Nodes.Items)
	case len(args.NodeNames) == 0:
		return nil, malformed(`the request offers no node; list some in "NodeNames", or in the "items" of "Nodes"`)
	default:
		offer := &wireOffer{Offer: engine.Offer{Pod: pod, Nodes: args.NodeNames}, body: bytes.Clone(r.body)}
		h.lastOffer.Store(offer)
		return offer, nil
	}
}

// offerOfWholeNodes has each node judged in the version that was sent.
func (h *Handler) offerOfWholeNodes(pod *v1.Pod, nodes []wireNode) (*wireOffer, error) {
	h.nodesModeWarning.Do(func() {
		h.options.Logger.Warn("A scheduler is sending whole nodes. That is slow, " +
			"and from 1.33 on it makes kube-scheduler score every node as idle; set nodeCacheCapable: true")
	})
	offer := engine.Offer{Pod: pod, Nodes: make([]string, len(nodes))}
	var unknown []int
	var objects int
	for i, sent := range nodes {
		offer.Nodes[i] = sent.name
		if sent.name == "" {
			return nil, malformed("Nodes.items[%d] has no metadata.name", i)
		}
		if !h.cluster.HasNodeAt(sent.name, sent.version) {
			size, err := limits.Measure(sent.text)
			if err != nil {
				return nil, malformed("Nodes.items[%d]: %v", i, err)
			}
			objects += size.Objects
			unknown = append(unknown, i)
		}
		if objects > maxNodeObjects {
			return nil, malformed("the nodes can hold 1,000,000 JSON objects at most; set nodeCacheCapable to send names in place of nodes")
		}
	}
	for _, i := range unknown {
		node := &v1.Node{}
		if err := json.Unmarshal(nodes[i].text, node, h.decoding); err != nil {
			return nil, malformed("Nodes.items[%d] is not a node: %.500v", i, err)
		}
		offer.Objects = append(offer.Objects, node)
	}
	return &wireOffer{Offer: offer, whole: nodes}, nil
}
