package predicates

import (
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/component-helpers/nodedeclaredfeatures"

	"github.com/berth-scheduler/berth/algorithm"
)

// Features refuses nodes that have not declared the features that a pod uses.
type Features struct{}

// firstReleaseWithFeatures is the release whose features are looked for on an older or unknown server.
const firstReleaseWithFeatures = 36

type declaresAny struct{}

// Describe implements [algorithm.Describer].
func (Features) Describe() algorithm.Description {
	return algorithm.Description{
		ShownAs: "RequiredFeatures",
		Summary: "nodes that do not declare a feature that the pod uses, on a cluster whose nodes declare them",
		Runs:    algorithm.Always,
	}
}

// Filter implements [algorithm.Predicate].
func (Features) Filter(_ context.Context, p *algorithm.Pod, v *algorithm.View) (algorithm.Filter, error) {
	known := nodedeclaredfeatures.DefaultFramework
	release := version.MajorMinor(1, max(v.Behaviour().Release, firstReleaseWithFeatures))
	needed, err := known.InferForPodScheduling(&nodedeclaredfeatures.PodInfo{Spec: &p.Spec, Status: &p.Status}, release)
	if err != nil || needed.IsEmpty() {
		return algorithm.Filter{}, err
	}
	// On an older or unknown server, nodes may not declare features at all. Filter only if some node does.
	declaring := v.Select(algorithm.NodeObject(declaresAny{}), func(n *algorithm.Node) bool { return len(n.Status.DeclaredFeatures) > 0 })
	if !v.Behaviour().NodesDeclareFeatures && declaring.Len() == 0 {
		return algorithm.Filter{}, nil
	}
	names, err := known.Unmap(needed)
	missing := func(n *algorithm.Node) []string {
		result, err := known.MatchNode(needed, n.Node)
		if err != nil {
			v.Fail(err)
			return nil
		}
		return result.UnsatisfiedRequirements
	}
	return nodeFilter(algorithm.NodeObject(strings.Join(names, ",")),
		func(n *algorithm.Node) bool { return len(missing(n)) == 0 },
		"node(s) didn't match Pod's required features",
		func(n *algorithm.Node) string { return "needs " + strings.Join(missing(n), ", ") },
	), err
}
