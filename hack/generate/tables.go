package main

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
)

func predicateTable(predicates []rule) string {
	runs := map[algorithm.Runs]string{algorithm.InProviders: "in providers", algorithm.ForSafety: "for safety", algorithm.Always: "always"}
	rows := []string{row("Name", "Runs unlisted", "Refuses", "kube-scheduler's plugin"), "|---|---|---|---|\n"}
	for _, r := range predicates {
		rows = append(rows, row(r.askedFor(), runs[r.Runs], sentence(r.Summary), code(r.Plugin)))
	}
	return strings.Join(rows, "")
}

func priorityTable(priorities []rule) string {
	rows := []string{row("Name", "Default weight", "Favours", "kube-scheduler's plugin"), "|---|---|---|---|\n"}
	for _, r := range priorities {
		weight := ""
		if r.Weight > 0 {
			weight = fmt.Sprint(r.Weight)
		}
		rows = append(rows, row(r.askedFor(), weight, sentence(r.Summary), code(r.Plugin)))
	}
	return strings.Join(rows, "")
}

func (r rule) askedFor() string {
	switch {
	case r.ShownAs != "":
		return "None. Shown as " + code(r.ShownAs)
	case r.Argument == "":
		return code(r.Names...)
	case r.Names == nil:
		return "Any, with the argument " + code(r.Argument)
	}
	return code(r.Names...) + ", or any with the argument " + code(r.Argument)
}

// typeTable has the rules that other programs can import.
func typeTable(all []rule) string {
	rows := []string{row("Type", "Its name in a Policy"), "|---|---|\n"}
	for _, r := range all {
		if strings.Contains(r.goType.PkgPath(), "/algorithm/") {
			rows = append(rows, row(code(r.goType.String()), r.askedFor()))
		}
	}
	return strings.Join(rows, "")
}

// watchTable has a row for each set of kinds that the same rules read.
func watchTable(all []rule) string {
	var readers []string
	resources := map[string][]string{}
	for _, kind := range kinds.All() {
		var names []string
		for _, r := range all {
			if slices.Contains(r.watches, algorithm.Kind(kind.Kind)) {
				names = append(names, r.name())
			}
		}
		if names == nil {
			continue
		}
		key := code(names...)
		if resources[key] == nil {
			readers = append(readers, key)
		}
		name := kind.Plural
		if kind.Polled {
			name = kind.Resource()
		}
		resources[key] = append(resources[key], name)
	}
	rows := []string{row("Resources", "Rules that read them"), "|---|---|\n"}
	for _, key := range readers {
		rows = append(rows, row(code(resources[key]...), key))
	}
	return strings.Join(rows, "")
}

func kindTable() string {
	rows := []string{row("API group", "Resources"), "|---|---|\n"}
	for group, resources := range byGroup(kinds.All()) {
		rows = append(rows, row(cmp.Or(code(group), "core"), code(resources...)))
	}
	return strings.Join(rows, "")
}

// byGroup yields the resources of each API group, by the group's name.
func byGroup(table []kinds.Kind) iter.Seq2[string, []string] {
	resources := map[string][]string{}
	for _, kind := range table {
		resources[kind.Group] = append(resources[kind.Group], kind.Plural)
	}
	return func(yield func(string, []string) bool) {
		for _, group := range slices.Sorted(maps.Keys(resources)) {
			if !yield(group, resources[group]) {
				return
			}
		}
	}
}

func row(cells ...string) string { return "| " + strings.Join(cells, " | ") + " |\n" }

func sentence(text string) string { return strings.ToUpper(text[:1]) + text[1:] }

func code(words ...string) string {
	if strings.Join(words, "") == "" {
		return ""
	}
	return "`" + strings.Join(words, "`, `") + "`"
}
