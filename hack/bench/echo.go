package main

import (
	"encoding/json"
	"net/http"

	extenderv1 "k8s.io/kube-scheduler/extender/v1"
)

const echoRole = "be-echo"

// serveEcho is an extender as they are usually written, with encoding/json on the
// upstream types, and with no rules at all.
func serveEcho(address string) error {
	routes := http.NewServeMux()
	routes.HandleFunc("/readyz", func(http.ResponseWriter, *http.Request) {})
	routes.Handle("/filter", verb(func(args extenderv1.ExtenderArgs) extenderv1.ExtenderFilterResult {
		return extenderv1.ExtenderFilterResult{Nodes: args.Nodes, NodeNames: args.NodeNames}
	}))
	routes.Handle("/prioritize", verb(func(args extenderv1.ExtenderArgs) (scores extenderv1.HostPriorityList) {
		if args.Nodes == nil {
			for _, name := range *args.NodeNames {
				scores = append(scores, extenderv1.HostPriority{Host: name, Score: 5})
			}
			return scores
		}
		for i := range args.Nodes.Items {
			scores = append(scores, extenderv1.HostPriority{Host: args.Nodes.Items[i].Name, Score: 5})
		}
		return scores
	}))
	return http.ListenAndServe(address, routes)
}

func verb[Reply any](answer func(extenderv1.ExtenderArgs) Reply) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var args extenderv1.ExtenderArgs
		if err := json.NewDecoder(r.Body).Decode(&args); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		_ = json.NewEncoder(w).Encode(answer(args)) // the scheduler reports a broken reply
	}
}
