package diagnose

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/model/admission"
)

// A change is one edit to a pod or to a node.
type change struct {
	text  string
	shape string // the text without node names and amounts
	cost  float64
	// apply is also run on a workload's template, which may lack what the pod has.
	apply  func(*v1.PodSpec, *v1.Node)
	target target
	cause  string // the mistake that the change corrects, if it is one
	// milder, if set, returns a smaller change with the same aim. The step runs from 1, the smallest, to maxSteps.
	milder func(step int) change
}

// A target is what a change edits.
type target int

const (
	toSpec target = iota
	toRequests
	toNode
)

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
		text:   strings.Replace(text, "NODE", n.Name, 1),
		shape:  text,
		cost:   cost,
		target: toNode,
		apply:  func(_ *v1.PodSpec, node *v1.Node) { apply(node) },
	}
}

// A proposer proposes fixes for what commonly keeps a pod off a node. Whether they work is for the engine to say.
type proposer struct {
	pod      *algorithm.Pod
	profile  *algorithm.Profile
	general  []change         // the changes that do not depend on the node
	labels   sets.Set[label]  // those of all nodes, if the pod selects nodes
	injected sets.Set[string] // the containers that the workload's template does not have
}

func (e Explainer) newProposer(pod *v1.Pod, owner kinds.Object) proposer {
	p := proposer{pod: algorithm.NewPod(pod), profile: e.ProfileOf(pod), labels: sets.New[label](), injected: sets.New[string]()}
	p.general = slices.Concat(p.removeGates(), p.dropHostPorts(), p.honorTaints(), p.loosenSpread(), p.loosenPodAffinity())
	if len(pod.Spec.NodeSelector) > 0 || requiredTerms(&pod.Spec) != nil {
		for _, node := range inventory.List[*v1.Node](e.Inventory, "") {
			for key, value := range node.Labels {
				p.labels.Insert(label{key, value})
			}
		}
	}
	if owner != nil {
		for _, c := range containersOf(&pod.Spec) {
			p.injected.Insert(c.Name)
		}
		for _, c := range containersOf(&kinds.TemplateOf(owner).Spec) {
			p.injected.Delete(c.Name)
		}
	}
	return p
}

// alternatives returns sets of changes, each of which might let the pod onto the node.
func (p proposer) alternatives(n *algorithm.Node) [][]change {
	common := slices.Concat(p.general, p.uncordonAndTolerate(n), p.lowerRequests(n), p.addPolicyLabels(n))
	options := [][]change{slices.Concat(common, p.correctSelectors(n), p.loosenSelectors(n))}
	if labelling := p.addLabels(n); labelling != nil {
		options = append(options, slices.Concat(common, labelling))
	}
	return options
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
		tolerate := podChange(notable, "tolerate "+taint.ToString(), func(spec *v1.PodSpec) {
			spec.Tolerations = append(spec.Tolerations, toleration)
		})
		tolerate.cause = nearToleration(p.pod.Spec.Tolerations, taint)
		changes = append(changes, tolerate)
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

// editSpread returns an edit of the DoNotSchedule constraint over a key. A valid pod has at most one.
func editSpread(key string, edit func(*v1.TopologySpreadConstraint)) func(*v1.PodSpec) {
	return func(spec *v1.PodSpec) {
		for i, c := range spec.TopologySpreadConstraints {
			if c.TopologyKey == key && c.WhenUnsatisfiable == v1.DoNotSchedule {
				edit(&spec.TopologySpreadConstraints[i])
			}
		}
	}
}

// honorTaints proposes that a spread leave out the nodes whose taints the pod does not tolerate.
func (p proposer) honorTaints() (changes []change) {
	for _, c := range p.pod.Spec.TopologySpreadConstraints {
		if c.WhenUnsatisfiable != v1.DoNotSchedule || c.NodeTaintsPolicy != nil && *c.NodeTaintsPolicy == v1.NodeInclusionPolicyHonor {
			continue
		}
		edit := editSpread(c.TopologyKey, func(c *v1.TopologySpreadConstraint) { c.NodeTaintsPolicy = new(v1.NodeInclusionPolicyHonor) })
		honor := podChange(routine, "set nodeTaintsPolicy: Honor on the spread over "+c.TopologyKey, edit)
		honor.cause = "its spread over " + c.TopologyKey + " counts tainted nodes that it cannot use. Set nodeTaintsPolicy: Honor."
		changes = append(changes, honor)
	}
	return changes
}

func (p proposer) loosenSpread() (changes []change) {
	for _, c := range p.pod.Spec.TopologySpreadConstraints {
		if c.WhenUnsatisfiable != v1.DoNotSchedule {
			continue
		}
		edit := editSpread(c.TopologyKey, func(c *v1.TopologySpreadConstraint) {
			c.WhenUnsatisfiable = v1.ScheduleAnyway
			c.MinDomains = nil
		})
		soften := podChange(farReaching, "make the spread over "+c.TopologyKey+" ScheduleAnyway", edit)
		soften.milder = func(step int) change {
			skew := c.MaxSkew + int32(step)
			text := "raise the maxSkew over " + c.TopologyKey
			setSkew := editSpread(c.TopologyKey, func(c *v1.TopologySpreadConstraint) { c.MaxSkew = skew })
			raise := podChange(notable+float64(step)/maxSteps, text, setSkew)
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
			if spec.Affinity == nil || of(spec.Affinity) == nil {
				return
			}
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
