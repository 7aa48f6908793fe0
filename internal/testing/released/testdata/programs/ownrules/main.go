// Ownrules is berth with two more rules, which a Policy can then name in every command:
//
//	go run ./examples/ownrules simulate -f examples/clusters/shop.yaml --policy-config-file examples/ownrules/policy.json
package main

import (
	"context"
	"errors"
	"log"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/cmd"
	"github.com/berth-scheduler/berth/factory"
)

func main() {
	rules := factory.NewRegistry()
	err := errors.Join(
		rules.RegisterPriorityFunction("FewPods", fewPods, 1),
		factory.AddPredicate(rules, "AtMost", atMost{Pods: 100}),
	)
	if err != nil {
		log.Fatal(err)
	}
	cmd.Main(rules)
}

// fewPods is a plain function, which is all that a rule needs to be.
func fewPods(_ *v1.Pod, node *algorithm.Node) (int64, error) {
	return algorithm.MaxScore / int64(1+len(node.Pods())), nil
}

// atMost takes a setting from the Policy, and says what it reads, so that it
// runs again only on the nodes whose pods have changed.
type atMost struct {
	Pods int `json:"pods"`
}

func (a atMost) Filter(context.Context, *algorithm.Pod, *algorithm.View) (algorithm.Filter, error) {
	return algorithm.Filter{
		Check: func(n *algorithm.Node) algorithm.Verdict { return algorithm.FitsIf(len(n.Pods()) < a.Pods) },
		Why: func(*algorithm.Node, algorithm.Verdict) []algorithm.Reason {
			return []algorithm.Reason{{Text: "node(s) had their fill of pods"}}
		},
		Reads: algorithm.NodeAndPods(a.Pods),
	}, nil
}
