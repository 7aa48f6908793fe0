package plan

import (
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-scheduler/berth/internal/config/nearest"
	"github.com/berth-scheduler/berth/internal/input/inventory"
)

// selectNodes returns the nodes that each choice names or selects. An unknown name is an error.
// A selector that matches no node is only recorded in the result.
func (r *run) selectNodes(choices ...string) (chosen []*v1.Node, _ error) {
	if len(choices) == 0 {
		return nil, nil
	}
	all := inventory.List[*v1.Node](r.inv, "")
	for _, choice := range choices {
		named, unknown := r.nodesNamed(choice)
		if unknown == "" {
			chosen = append(chosen, named...)
			continue
		}
		selector, err := labels.Parse(choice)
		if err != nil {
			return nil, fmt.Errorf("%q is neither the names of nodes nor a label selector: %w", choice, err)
		}
		matching := slices.DeleteFunc(slices.Clone(all), func(n *v1.Node) bool { return !selector.Matches(labels.Set(n.Labels)) })
		if len(matching) == 0 {
			if !strings.ContainsAny(choice, "=!(<>") { // without an operator, it was probably meant as a name
				return nil, noSuchNode(unknown, all)
			}
			r.out.Unmatched = append(r.out.Unmatched, choice)
		}
		chosen = append(chosen, matching...)
	}
	seen := sets.New[*v1.Node]()
	return slices.DeleteFunc(chosen, func(node *v1.Node) bool {
		isRepeated := seen.Has(node)
		seen.Insert(node)
		return isRepeated
	}), nil
}

func (r *run) nodesNamed(names string) (nodes []*v1.Node, unknown string) {
	for name := range strings.FieldsFuncSeq(names, func(c rune) bool { return c == ',' }) {
		node := inventory.Get[*v1.Node](r.inv, "", strings.TrimPrefix(name, "node/"))
		if node == nil {
			return nil, name
		}
		nodes = append(nodes, node)
	}
	return nodes, ""
}

func noSuchNode(name string, all []*v1.Node) error {
	if near, ok := nearest.Among(name, sets.List(namesOf(all))); ok {
		return fmt.Errorf("there is no node %q; did you mean %q?", name, near)
	}
	return fmt.Errorf("there is no node %q; give a node's name, or a selector such as pool=blue", name)
}

func namesOf(nodes []*v1.Node) sets.Set[string] {
	names := sets.New[string]()
	for _, n := range nodes {
		names.Insert(n.Name)
	}
	return names
}
