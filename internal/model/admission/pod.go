package admission

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-scheduler/berth/internal/input/inventory"
)

// admitPod runs the admission plugins that are on by default and that affect scheduling.
func admitPod(inv *inventory.Inventory, pod *v1.Pod) {
	pod.Spec.SchedulerName = cmp.Or(pod.Spec.SchedulerName, v1.DefaultSchedulerName)
	applyLimitRanges(inv, pod)
	applyPriorityClass(inv, &pod.Spec)
	addDefaultTolerations(&pod.Spec)
	applyRuntimeClass(inv, &pod.Spec)
	resolveLabelKeys(pod)
}

// applyPriorityClass sets a pod's priority from its class. Unlike the API server, it accepts a priority that the pod states itself.
func applyPriorityClass(inv *inventory.Inventory, spec *v1.PodSpec) {
	if spec.Priority != nil {
		return
	}
	const systemCritical = 2_000_000_000
	name := spec.PriorityClassName
	class := inventory.Get[*schedulingv1.PriorityClass](inv, "", name)
	switch {
	case class != nil:
	case name == "system-cluster-critical":
		class = &schedulingv1.PriorityClass{Value: systemCritical}
	case name == "system-node-critical":
		class = &schedulingv1.PriorityClass{Value: systemCritical + 1000}
	case name != "":
		inv.AddDecisiveGap("there is no PriorityClass %q, so its pods are given the priority 0; a server without it would refuse them", name)
	default:
		for _, c := range inventory.List[*schedulingv1.PriorityClass](inv, "") {
			if c.GlobalDefault && (class == nil || c.Value < class.Value) {
				class = c
				spec.PriorityClassName = c.Name
			}
		}
	}
	spec.Priority = new(int32)
	if class != nil {
		*spec.Priority = class.Value
		spec.PreemptionPolicy = cmp.Or(spec.PreemptionPolicy, class.PreemptionPolicy)
	}
}

// addDefaultTolerations does what the DefaultTolerationSeconds plugin does.
func addDefaultTolerations(spec *v1.PodSpec) {
	for _, key := range [...]string{v1.TaintNodeNotReady, v1.TaintNodeUnreachable} {
		tolerates := func(t v1.Toleration) bool {
			return (t.Key == key || t.Key == "") && (t.Effect == v1.TaintEffectNoExecute || t.Effect == "")
		}
		if !slices.ContainsFunc(spec.Tolerations, tolerates) {
			spec.Tolerations = append(spec.Tolerations,
				v1.Toleration{Key: key, Operator: v1.TolerationOpExists, Effect: v1.TaintEffectNoExecute, TolerationSeconds: new(int64(300))})
		}
	}
}

func applyRuntimeClass(inv *inventory.Inventory, spec *v1.PodSpec) {
	if spec.RuntimeClassName == nil {
		return
	}
	class := inventory.Get[*nodev1.RuntimeClass](inv, "", *spec.RuntimeClassName)
	if class == nil {
		const gap = "there is no RuntimeClass %q, so its overhead and choice of nodes are left out; a server without it would refuse its pods"
		inv.AddDecisiveGap(gap, *spec.RuntimeClassName)
		return
	}
	if class.Overhead != nil && spec.Overhead == nil {
		spec.Overhead = class.Overhead.PodFixed
	}
	if s := class.Scheduling; s != nil {
		if labels.Conflicts(s.NodeSelector, spec.NodeSelector) {
			inv.AddDecisiveGap("a server would refuse the pods whose nodeSelector conflicts with that of the RuntimeClass %q", class.Name)
		}
		spec.NodeSelector = labels.Merge(s.NodeSelector, spec.NodeSelector)
		spec.Tolerations = append(spec.Tolerations, s.Tolerations...)
	}
}

// resolveLabelKeys writes the pod's own values for matchLabelKeys and mismatchLabelKeys into its affinity terms.
func resolveLabelKeys(pod *v1.Pod) {
	for _, term := range affinityTerms(pod) {
		requireLabels(term.LabelSelector, term.MatchLabelKeys, metav1.LabelSelectorOpIn, pod.Labels)
		requireLabels(term.LabelSelector, term.MismatchLabelKeys, metav1.LabelSelectorOpNotIn, pod.Labels)
	}
}

// affinityTerms returns a pod's own terms of affinity and anti-affinity, both required and preferred.
func affinityTerms(pod *v1.Pod) (terms []*v1.PodAffinityTerm) {
	if pod.Spec.Affinity == nil {
		return nil
	}
	for _, a := range [...]*v1.PodAffinity{pod.Spec.Affinity.PodAffinity, (*v1.PodAffinity)(pod.Spec.Affinity.PodAntiAffinity)} {
		if a == nil {
			continue
		}
		for i := range a.RequiredDuringSchedulingIgnoredDuringExecution {
			terms = append(terms, &a.RequiredDuringSchedulingIgnoredDuringExecution[i])
		}
		for i := range a.PreferredDuringSchedulingIgnoredDuringExecution {
			terms = append(terms, &a.PreferredDuringSchedulingIgnoredDuringExecution[i].PodAffinityTerm)
		}
	}
	return terms
}

// requireLabels adds a requirement to the selector for each of the keys that the pod has a label for.
func requireLabels(selector *metav1.LabelSelector, keys []string, operator metav1.LabelSelectorOperator, podLabels map[string]string) {
	if selector == nil {
		return
	}
	for _, key := range keys {
		if value, ok := podLabels[key]; ok {
			requirement := metav1.LabelSelectorRequirement{Key: key, Operator: operator, Values: []string{value}}
			selector.MatchExpressions = append(selector.MatchExpressions, requirement)
		}
	}
}
