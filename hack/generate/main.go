// Generate writes what follows from the rules' descriptions and from the table of kinds: parts
// of the manual, of the Policy's schema and of the chart. Run it as "make generate".
package main

import (
	"fmt"
	"log"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/rules"
)

func main() {
	for _, f := range files() {
		text, err := f.updated(".")
		if err == nil {
			err = os.WriteFile(f.path, []byte(text), 0o644)
		}
		if err != nil {
			log.Fatal(err)
		}
	}
}

// A file has parts that are generated. The rest of it is written by hand.
type file struct {
	path  string
	parts []part
}

// A part is what the first group of a pattern matches. With several matches, each gets a text of its own.
type part struct {
	pattern string
	texts   []string
}

func files() []file {
	predicates, priorities := builtins()
	all := slices.Concat(predicates, priorities)
	return []file{
		{"docs/reference/policy.md", []part{marked("predicates", predicateTable(predicates)), marked("priorities", priorityTable(priorities))}},
		{"docs/reference/operating.md", []part{marked("watches", watchTable(all))}},
		{"docs/reference/library.md", []part{marked("types", typeTable(all))}},
		{"docs/reference/input.md", []part{marked("kinds", kindTable())}},
		{"deploy/berth/templates/_watches.tpl", []part{{`(?s)\A(.*)`, []string{chartWatches(all)}}}},
		{"policy/policy.schema.json", schemaParts(predicates, priorities)},
	}
}

func marked(name, text string) part {
	return part{`(?s)<!-- generated: ` + name + ` -->\n(.*?)<!-- end -->`, []string{"\n" + text + "\n"}}
}

func (f file) updated(root string) (string, error) {
	content, err := os.ReadFile(filepath.Join(root, f.path))
	if err != nil {
		return "", err
	}
	text := string(content)
	for _, p := range f.parts {
		matches := regexp.MustCompile(p.pattern).FindAllStringSubmatchIndex(text, -1)
		if len(matches) != len(p.texts) {
			return "", fmt.Errorf("%s has %d matches for %q, and must have %d", f.path, len(matches), p.pattern, len(p.texts))
		}
		for i, match := range slices.Backward(matches) {
			text = text[:match[2]] + p.texts[i] + text[match[3]:]
		}
	}
	return text, nil
}

// A rule describes a built-in predicate or priority.
type rule struct {
	algorithm.Description
	goType  reflect.Type
	watches []algorithm.Kind
}

func builtins() (predicates, priorities []rule) {
	return describe(rules.Predicates(rules.Settings{})), describe(rules.Priorities(rules.Settings{}))
}

// describe leaves out the rules that run only as a part of another.
func describe[T algorithm.Describer](builtin []T) (list []rule) {
	for _, b := range builtin {
		r := rule{Description: b.Describe(), goType: reflect.TypeOf(b)}
		if watcher, ok := any(b).(algorithm.Watcher); ok {
			r.watches = watcher.Watches()
		}
		if r.Summary != "" {
			list = append(list, r)
		}
	}
	return list
}

// name returns what a Policy or a report calls the rule.
func (r rule) name() string {
	if r.Names != nil {
		return r.Names[0]
	}
	return r.ShownAs + r.Argument
}

func (r rule) isDefault() bool { return r.Runs != algorithm.IfListed || r.Weight > 0 }
