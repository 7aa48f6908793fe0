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
	// milder, if set, gives lesser changes to the same end, from 1 to maxSteps.
	milder func(step int) change
}

const maxSteps = 1024

// The costs put first what goes least against the wishes of the pod's author.
const (
	routine     = 1.0
	notable     = 2.0
	farReaching = 3.0
)

func podChange(cost float64, text string, apply func(*v1.PodSpec)) change {
	return change{text: text, shape: text, cost: cost, apply: func(spec *v1.PodSpec, _ *v1.Node) { apply(spec) }}
}

// nodeChange takes a text with NODE in it.
func nodeChange(n *algorithm.Node, cost float64, text string, apply func(*v1.Node)) change {
	return change{text: strings.Replace(text, "NODE", n.Name, 1), shape: text, cost: cost, apply: func(_ *v1.PodSpec, node *v1.Node) { apply(node) }}
}

// A guesser knows what commonly keeps a pod off a node. It has no say in whether a change works.
type guesser struct {
	pod     *algorithm.Pod
	profile *algorithm.Profile
	general []change // that do not depend on the node
}

func newGuesser(pod *v1.Pod, profile *algorithm.Profile) guesser {
	g := guesser{pod: algorithm.NewPod(pod), profile: profile}
	g.general = slices.Concat(g.ungate(), g.freePorts(), g.loosenSpread(), g.loosenPodAffinity())
	return g
}

// alternatives returns sets of changes, each of which may open the node.
func (g guesser) alternatives(n *algorithm.Node) [][]change {
	common := slices.Concat(g.general, g.admit(n), g.shrink(n), g.policyLabels(n))
	sets := [][]change{slices.Concat(common, g.unselect(n))}
	if labelling := g.label(n); labelling != nil {
		sets = append(sets, slices.Concat(common, labelling))
	}
	return sets
}

func (g guesser) ungate() (changes []change) {
	for _, gate := range g.pod.Spec.SchedulingGates {
		changes = append(changes, podChange(routine, "remove the gate "+gate.Name, func(spec *v1.PodSpec) {
			spec.SchedulingGates = slices.DeleteFunc(spec.SchedulingGates, func(other v1.PodSchedulingGate) bool { return other == gate })
		}))
	}
	return changes
}

// admit uncordons and tolerates, but offers no way onto a node that is unwell or on its way out.
func (g guesser) admit(n *algorithm.Node) (changes []change) {
	if n.Spec.Unschedulable {
		changes = append(changes, nodeChange(n, routine, "uncordon NODE", func(node *v1.Node) {
			node.Spec.Unschedulable = false
			node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t v1.Taint) bool { return t.Key == v1.TaintNodeUnschedulable })
		}))
	}
	for _, taint := range n.Spec.Taints {
		if admission.IsTransientTaint(taint) || taint.Effect == v1.TaintEffectPreferNoSchedule || corev1helpers.TolerationsTolerateTaint(logr.Discard(), g.pod.Spec.Tolerations, &taint, false) {
			continue
		}
		changes = append(changes, podChange(notable, "tolerate "+taint.ToString(), func(spec *v1.PodSpec) {
			spec.Tolerations = append(spec.Tolerations, v1.Toleration{Key: taint.Key, Operator: v1.TolerationOpEqual, Value: taint.Value, Effect: taint.Effect})
		}))
	}
	return changes
}

func (g guesser) freePorts() (changes []change) {
	for _, port := range g.pod.HostPorts {
		if g.pod.Spec.HostNetwork { // a server would put it back
			break
		}
		changes = append(changes, podChange(farReaching, fmt.Sprintf("do without the host port %d/%s", port.Port, port.Protocol), func(spec *v1.PodSpec) {
			for _, c := range slices.Concat(spec.InitContainers, spec.Containers) {
				for i, p := range c.Ports {
					if p.HostPort == port.Port && (p.Protocol == port.Protocol || p.Protocol == "" && port.Protocol == v1.ProtocolTCP) {
						c.Ports[i].HostPort, c.Ports[i].HostIP = 0, ""
					}
				}
			}
		}))
	}
	return changes
}

func (g guesser) loosenSpread() (changes []change) {
	for i, c := range g.pod.Spec.TopologySpreadConstraints {
		if c.WhenUnsatisfiable != v1.DoNotSchedule {
			continue
		}
		soften := podChange(farReaching, "make the spread over "+c.TopologyKey+" ScheduleAnyway", func(spec *v1.PodSpec) {
			spec.TopologySpreadConstraints[i].WhenUnsatisfiable, spec.TopologySpreadConstraints[i].MinDomains = v1.ScheduleAnyway, nil
		})
		soften.milder = func(step int) change {
			skew, text := c.MaxSkew+int32(step), "raise the maxSkew over "+c.TopologyKey
			raise := podChange(notable+float64(step)/maxSteps, text, func(spec *v1.PodSpec) { spec.TopologySpreadConstraints[i].MaxSkew = skew })
			raise.text = fmt.Sprintf("%s from %d to %d", text, c.MaxSkew, skew)
			return raise
		}
		changes = append(changes, soften)
	}
	return changes
}

func (g guesser) loosenPodAffinity() (changes []change) {
	loosen := func(name string, of func(*v1.Affinity) *v1.PodAffinity) {
		if a := g.pod.Spec.Affinity; a == nil || of(a) == nil || of(a).RequiredDuringSchedulingIgnoredDuringExecution == nil {
			return
		}
		changes = append(changes, podChange(farReaching, "make the required "+name+" preferred", func(spec *v1.PodSpec) {
			a := of(spec.Affinity)
			for _, term := range a.RequiredDuringSchedulingIgnoredDuringExecution {
				a.PreferredDuringSchedulingIgnoredDuringExecution = append(a.PreferredDuringSchedulingIgnoredDuringExecution, v1.WeightedPodAffinityTerm{Weight: 100, PodAffinityTerm: term})
			}
			a.RequiredDuringSchedulingIgnoredDuringExecution = nil
		}))
	}
	loosen("pod affinity", func(a *v1.Affinity) *v1.PodAffinity { return a.PodAffinity })
	loosen("pod anti-affinity", func(a *v1.Affinity) *v1.PodAffinity { return (*v1.PodAffinity)(a.PodAntiAffinity) })
	return changes
}
