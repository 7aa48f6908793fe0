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

// admitPod runs the plugins that are on by default and that bear on scheduling.
func admitPod(inv *inventory.Inventory, pod *v1.Pod) {
	pod.Spec.SchedulerName = cmp.Or(pod.Spec.SchedulerName, v1.DefaultSchedulerName)
	applyLimitRanges(inv, pod)
	applyPriorityClass(inv, &pod.Spec)
	tolerateBriefOutages(&pod.Spec)
	applyRuntimeClass(inv, &pod.Spec)
	resolveLabelKeys(pod)
}

// applyPriorityClass keeps a priority that is stated, which a server would refuse.
func applyPriorityClass(inv *inventory.Inventory, spec *v1.PodSpec) {
	if spec.Priority != nil {
		return
	}
	const systemCritical = 2_000_000_000
	class := inventory.Get[*schedulingv1.PriorityClass](inv, "", spec.PriorityClassName)
	switch name := spec.PriorityClassName; {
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
				class, spec.PriorityClassName = c, c.Name
			}
		}
	}
	if spec.Priority = new(int32); class != nil {
		*spec.Priority, spec.PreemptionPolicy = class.Value, cmp.Or(spec.PreemptionPolicy, class.PreemptionPolicy)
	}
}

func tolerateBriefOutages(spec *v1.PodSpec) {
	for _, key := range [...]string{v1.TaintNodeNotReady, v1.TaintNodeUnreachable} {
		if !slices.ContainsFunc(spec.Tolerations, func(t v1.Toleration) bool {
			return (t.Key == key || t.Key == "") && (t.Effect == v1.TaintEffectNoExecute || t.Effect == "")
		}) {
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
		inv.AddDecisiveGap("there is no RuntimeClass %q, so its overhead and choice of nodes are left out; a server without it would refuse its pods", *spec.RuntimeClassName)
		return
	}
	if class.Overhead != nil && spec.Overhead == nil {
		spec.Overhead = class.Overhead.PodFixed
	}
	if s := class.Scheduling; s != nil {
		if labels.Conflicts(s.NodeSelector, spec.NodeSelector) {
			inv.AddDecisiveGap("a server would refuse the pods whose nodeSelector conflicts with that of the RuntimeClass %q", class.Name)
		}
		spec.NodeSelector, spec.Tolerations = labels.Merge(s.NodeSelector, spec.NodeSelector), append(spec.Tolerations, s.Tolerations...)
	}
}

// resolveLabelKeys writes the pod's own values for matchLabelKeys and mismatchLabelKeys into its affinity terms.
func resolveLabelKeys(pod *v1.Pod) {
	if pod.Spec.Affinity == nil {
		return
	}
	resolve := func(term *v1.PodAffinityTerm) {
		require := func(keys []string, operator metav1.LabelSelectorOperator) {
			for _, key := range keys {
				if value, ok := pod.Labels[key]; ok && term.LabelSelector != nil {
					term.LabelSelector.MatchExpressions = append(term.LabelSelector.MatchExpressions,
						metav1.LabelSelectorRequirement{Key: key, Operator: operator, Values: []string{value}})
				}
			}
		}
		require(term.MatchLabelKeys, metav1.LabelSelectorOpIn)
		require(term.MismatchLabelKeys, metav1.LabelSelectorOpNotIn)
	}
	for _, a := range [...]*v1.PodAffinity{pod.Spec.Affinity.PodAffinity, (*v1.PodAffinity)(pod.Spec.Affinity.PodAntiAffinity)} {
		if a == nil {
			continue
		}
		for i := range a.RequiredDuringSchedulingIgnoredDuringExecution {
			resolve(&a.RequiredDuringSchedulingIgnoredDuringExecution[i])
		}
		for i := range a.PreferredDuringSchedulingIgnoredDuringExecution {
			resolve(&a.PreferredDuringSchedulingIgnoredDuringExecution[i].PodAffinityTerm)
		}
	}
}
