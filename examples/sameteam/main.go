// Sameteam is berth with one more predicate, which keeps a team's nodes for that team's pods.
// docs/guides/go-rule.md explains it step by step.
package main

import (
	"log"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/cmd"
	"github.com/berth-scheduler/berth/factory"
)

// sameTeam lets a pod onto the nodes of its own team, and onto nodes that belong to no team.
func sameTeam(pod *v1.Pod, node *algorithm.Node) (fits bool, reason string, err error) {
	owner := node.Labels["team"]
	if owner != "" && owner != pod.Labels["team"] {
		return false, "node(s) belonged to another team", nil
	}
	return true, "", nil
}

// sameTeamReads declares that the answer depends only on the Node object and on the pod's team.
func sameTeamReads(pod *v1.Pod) algorithm.Reads {
	return algorithm.NodeObject(pod.Labels["team"])
}

func main() {
	rules := factory.NewRegistry()
	predicate := algorithm.PredicateFunc(sameTeam).Reading(sameTeamReads)
	if err := factory.AddPredicate(rules, "SameTeam", predicate); err != nil {
		log.Fatal(err)
	}
	cmd.Main(rules)
}
