package main

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	metricsv1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
)

// chartWatches defines the rights to list and watch: those for the default rules, those for plans,
// and those that another built-in rule needs besides if the chart's Policy mentions it.
func chartWatches(all []rule) string {
	usual := sets.New[algorithm.Kind](kinds.Node, kinds.Pod).Insert(kinds.PodGroups()...)
	for _, r := range all {
		if r.isDefault() {
			usual.Insert(r.watches...)
		}
	}
	text := `{{/* Written by "make generate", from the kinds that the built-in rules watch. */}}` + "\n"
	text += `{{- define "berth.defaultWatches" }}` + watchRules(usual) + "\n{{- end }}\n\n"
	everyKind := sets.New[algorithm.Kind]()
	for _, k := range kinds.All() {
		everyKind.Insert(algorithm.Kind(k.Kind))
	}
	text += `{{- define "berth.planningWatches" }}` + watchRules(everyKind) + "\n{{- end }}\n\n"
	text += `{{- define "berth.policyWatches" }}`
	var conditional []string
	for _, r := range all {
		more := sets.New(r.watches...).Difference(usual)
		if len(more) == 0 {
			continue
		}
		words := slices.DeleteFunc(append(slices.Clone(r.Names), r.Argument), func(word string) bool { return word == "" })
		if more.Has(algorithm.NodeMetrics) {
			words = append(words, "[.]usage *[(]") // as a CEL rule reads them
		}
		condition := fmt.Sprintf("\n{{- if regexMatch %q (include \"berth.policy\" .) }}", strings.Join(words, "|"))
		conditional = append(conditional, condition+watchRules(more)+"\n{{- end }}")
	}
	return text + strings.Join(conditional, "") + "\n{{- end }}\n"
}

func watchRules(wanted sets.Set[algorithm.Kind]) (text string) {
	table := slices.DeleteFunc(kinds.All(), func(k kinds.Kind) bool { return !wanted.Has(algorithm.Kind(k.Kind)) })
	for group, resources := range byGroup(table) {
		verbs := "list, watch"
		if group == metricsv1.GroupName {
			verbs = "list"
		}
		text += fmt.Sprintf("\n- {apiGroups: [%q], resources: [%s], verbs: [%s]}", group, strings.Join(resources, ", "), verbs)
	}
	return text
}
