package scene

import (
	"fmt"
	"math/rand/v2"
	"slices"

	v1 "k8s.io/api/core/v1"

	. "github.com/berth-scheduler/berth/internal/testing/fixture"
)

// production has nodes of 8 to 64 cores, which hold the images of 20 apps each. A
// fifth are spot nodes, with a soft taint that a third of the apps tolerate. The apps
// have the constraints of [Deployments], and the running pods are their replicas,
// placed at random within those constraints.
func (s *Scene) production(size Size, rng *rand.Rand) error {
	for i := range size.Nodes {
		n := node(i, 8<<rng.IntN(4))
		if rng.IntN(5) == 0 {
			n = n.Taint("spot", v1.TaintEffectPreferNoSchedule)
		}
		held := n.Build()
		for _, app := range rng.Perm(apps)[:20] {
			held.Status.Images = append(held.Status.Images, image(appName(app)))
		}
		s.Nodes = append(s.Nodes, held)
	}
	var replicas [apps]PodBuilder
	for app := range apps {
		replicas[app] = deployed(app).Requests(fmt.Sprintf("cpu=%dm,memory=%dMi", 50+2*app, 128+4*app))
		if app%3 == 0 {
			replicas[app] = replicas[app].Tolerates("spot")
		}
		s.Owners = append(s.Owners, ownerOf(replicas[app]))
	}
	for i := range size.Pending {
		s.Pending = append(s.Pending, replicas[rng.IntN(apps)].Named(fmt.Sprint("pending-", i)).Build())
	}

	return s.placeRunning(size, replicas[:], rng)
}

// placeRunning adds the running pods, each on a random node where it fits.
func (s *Scene) placeRunning(size Size, replicas []PodBuilder, rng *rand.Rand) error {
	loads := make([]load, size.Nodes)
	for i := range size.Running {
		p := replicas[i%apps].Named(fmt.Sprint("running-", i)).Build()
		zone := fmt.Sprint("zone-", i/apps%3) // each in turn, which keeps a spread even
		first := rng.IntN(size.Nodes)
		for try := 0; p.Spec.NodeName == ""; try++ {
			if try == size.Nodes {
				return fmt.Errorf("%d nodes cannot hold %d running pods", size.Nodes, size.Running)
			}
			at := (first + try) % size.Nodes
			if n := s.Nodes[at]; (!spreads(p) || n.Labels[v1.LabelTopologyZone] == zone) && loads[at].fault(p, n) == "" {
				p.Spec.NodeName = n.Name
				loads[at] = loads[at].with(p)
			}
		}
		s.Running = append(s.Running, p)
	}
	return nil
}

// Disposable returns the running pods whose deletion cannot break a constraint.
func (s *Scene) Disposable() []*v1.Pod { return slices.DeleteFunc(slices.Clone(s.Running), spreads) }

// Pulled returns a node's status once it has pulled an image in place of its oldest.
func Pulled(n *v1.Node, app int) *v1.Node {
	n = n.DeepCopy()
	n.Status.Images = append(n.Status.Images[1:], image(appName(app%apps)))
	return n
}

const revisionLabel = "pod-template-hash"

// ShortLived returns the ith of a stream of short-lived pods. Each 50 are a revision, which
// brings labels and a selector that the cluster has not seen.
func ShortLived(i int, like *v1.Pod) *v1.Pod {
	p := like.DeepCopy()
	revision := fmt.Sprint("r", i/50)
	p.Name = fmt.Sprint("passing-", i)
	p.Labels[revisionLabel] = revision
	p.Spec.TopologySpreadConstraints = append(p.Spec.TopologySpreadConstraints, v1.TopologySpreadConstraint{
		TopologyKey: "rack", MaxSkew: 1, WhenUnsatisfiable: v1.ScheduleAnyway, LabelSelector: Selector(revisionLabel + "=" + revision),
	})
	return p
}

// IsShortLived reports whether a pod comes from [ShortLived].
func IsShortLived(p *v1.Pod) bool { return p.Labels[revisionLabel] != "" }
