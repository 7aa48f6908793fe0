package diagnose

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	v1 "k8s.io/api/core/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/model/admission"
)

// A change is one edit to a pod or to a node.
type change struct {
	text  string
	shape string // the text without node names and amounts
	cost  float64
	apply func(*v1.PodSpec, *v1.Node)
	// milder, if set, returns a smaller change with the same aim. The step runs from 1, the smallest, to maxSteps.
	milder func(step int) change
}

const maxSteps = 1024

// The costs rank the suggestions. The less a change goes against the intent of the pod's author, the cheaper it is.
const (
	routine     = 1.0
	notable     = 2.0
	farReaching = 3.0
)

func podChange(cost float64, text string, apply func(*v1.PodSpec)) change {
	return change{text: text, shape: text, cost: cost, apply: func(spec *v1.PodSpec, _ *v1.Node) { apply(spec) }}
}

// nodeChange returns a change to a node. The node's name replaces the word NODE in text.
func nodeChange(n *algorithm.Node, cost float64, text string, apply func(*v1.Node)) change {
	return change{
		text:  strings.Replace(text, "NODE", n.Name, 1),
		shape: text,
		cost:  cost,
		apply: func(_ *v1.PodSpec, node *v1.Node) { apply(node) },
	}
}

// A proposer proposes fixes for what commonly keeps a pod off a node. Whether they work is for the engine to say.
type proposer struct {
	pod     *algorithm.Pod
	profile *algorithm.Profile
	general []change // the changes that do not depend on the node
}

func newProposer(pod *v1.Pod, profile *algorithm.Profile) proposer {
	p := proposer{pod: algorithm.NewPod(pod), profile: profile}
	p.general = slices.Concat(p.removeGates(), p.dropHostPorts(), p.loosenSpread(), p.loosenPodAffinity())
	return p
}

// alternatives returns sets of changes, each of which might let the pod onto the node.
func (p proposer) alternatives(n *algorithm.Node) [][]change {
	common := slices.Concat(p.general, p.uncordonAndTolerate(n), p.lowerRequests(n), p.addPolicyLabels(n))
	sets := [][]change{slices.Concat(common, p.loosenSelectors(n))}
	if labelling := p.addLabels(n); labelling != nil {
		sets = append(sets, slices.Concat(common, labelling))
	}
	return sets
}

func (p proposer) removeGates() (changes []change) {
	for _, gate := range p.pod.Spec.SchedulingGates {
		changes = append(changes, podChange(routine, "remove the gate "+gate.Name, func(spec *v1.PodSpec) {
			spec.SchedulingGates = slices.DeleteFunc(spec.SchedulingGates, func(other v1.PodSchedulingGate) bool { return other == gate })
		}))
	}
	return changes
}

// uncordonAndTolerate proposes no toleration for a taint that marks a node as unhealthy, starting or shutting down.
func (p proposer) uncordonAndTolerate(n *algorithm.Node) (changes []change) {
	if n.Spec.Unschedulable {
		changes = append(changes, nodeChange(n, routine, "uncordon NODE", func(node *v1.Node) {
			node.Spec.Unschedulable = false
			node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t v1.Taint) bool { return t.Key == v1.TaintNodeUnschedulable })
		}))
	}
	for _, taint := range n.Spec.Taints {
		if admission.IsTransientTaint(taint) || taint.Effect == v1.TaintEffectPreferNoSchedule {
			continue
		}
		if corev1helpers.TolerationsTolerateTaint(logr.Discard(), p.pod.Spec.Tolerations, &taint, false) {
			continue
		}
		toleration := v1.Toleration{Key: taint.Key, Operator: v1.TolerationOpEqual, Value: taint.Value, Effect: taint.Effect}
		changes = append(changes, podChange(notable, "tolerate "+taint.ToString(), func(spec *v1.PodSpec) {
			spec.Tolerations = append(spec.Tolerations, toleration)
		}))
	}
	return changes
}

func (p proposer) dropHostPorts() (changes []change) {
	if p.pod.Spec.HostNetwork { // the API server would default the host ports again
		return nil
	}
	for _, port := range p.pod.HostPorts {
		text := fmt.Sprintf("do without the host port %d/%s", port.Port, port.Protocol)
		changes = append(changes, podChange(farReaching, text, func(spec *v1.PodSpec) { dropHostPort(spec, port.Port, port.Protocol) }))
	}
	return changes
}

func dropHostPort(spec *v1.PodSpec, port int32, protocol v1.Protocol) {
	for _, c := range slices.Concat(spec.InitContainers, spec.Containers) {
		for i, existing := range c.Ports {
			sameProtocol := existing.Protocol == protocol || existing.Protocol == "" && protocol == v1.ProtocolTCP
			if existing.HostPort == port && sameProtocol {
				c.Ports[i].HostPort, c.Ports[i].HostIP = 0, ""
			}
		}
	}
}

func (p proposer) loosenSpread() (changes []change) {
	for i, c := range p.pod.Spec.TopologySpreadConstraints {
		if c.WhenUnsatisfiable != v1.DoNotSchedule {
			continue
		}
		soften := podChange(farReaching, "make the spread over "+c.TopologyKey+" ScheduleAnyway", func(spec *v1.PodSpec) {
			spec.TopologySpreadConstraints[i].WhenUnsatisfiable = v1.ScheduleAnyway
			spec.TopologySpreadConstraints[i].MinDomains = nil
		})
		soften.milder = func(step int) change {
			skew := c.MaxSkew + int32(step)
			text := "raise the maxSkew over " + c.TopologyKey
			raise := podChange(notable+float64(step)/maxSteps, text, func(spec *v1.PodSpec) { spec.TopologySpreadConstraints[i].MaxSkew = skew })
			raise.text = fmt.Sprintf("%s from %d to %d", text, c.MaxSkew, skew)
			return raise
		}
		changes = append(changes, soften)
	}
	return changes
}

func (p proposer) loosenPodAffinity() (changes []change) {
	loosen := func(name string, of func(*v1.Affinity) *v1.PodAffinity) {
		if a := p.pod.Spec.Affinity; a == nil || of(a) == nil || of(a).RequiredDuringSchedulingIgnoredDuringExecution == nil {
			return
		}
		changes = append(changes, podChange(farReaching, "make the required "+name+" preferred", func(spec *v1.PodSpec) {
			a := of(spec.Affinity)
			for _, term := range a.RequiredDuringSchedulingIgnoredDuringExecution {
				preferred := v1.WeightedPodAffinityTerm{Weight: 100, PodAffinityTerm: term}
				a.PreferredDuringSchedulingIgnoredDuringExecution = append(a.PreferredDuringSchedulingIgnoredDuringExecution, preferred)
			}
			a.RequiredDuringSchedulingIgnoredDuringExecution = nil
		}))
	}
	loosen("pod affinity", func(a *v1.Affinity) *v1.PodAffinity { return a.PodAffinity })
	loosen("pod anti-affinity", func(a *v1.Affinity) *v1.PodAffinity { return (*v1.PodAffinity)(a.PodAntiAffinity) })
	return changes
}
