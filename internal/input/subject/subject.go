// Package subject chooses pods and workloads from a command line, as kubectl does. Start at [Parse].
package subject

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-scheduler/berth/internal/config/nearest"
	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
)

// A Scope is the values of -n, -A and -l.
type Scope struct {
	// Namespace is "" unless -n was given. Without -n or -A, a name is looked up in Home first, and then in all namespaces.
	Namespace, Home string
	All             bool
	Selector        labels.Selector
}

// Only returns the one namespace that is in scope, or "".
func (s Scope) Only() string {
	if s.All {
		return metav1.NamespaceAll
	}
	return s.Namespace
}

// Admits reports whether an object is within -n and -l.
func (s Scope) Admits(obj metav1.Object) bool { return s.admits(obj.GetNamespace(), obj.GetLabels()) }

func (s Scope) admits(namespace string, set labels.Set) bool {
	return (s.Only() == "" || s.Only() == namespace) && (s.Selector == nil || s.Selector.Matches(set))
}

// A Ref is TYPE/NAME or, without a Name, all of a type.
type Ref struct{ Kind, Name string }

// Parse reads arguments of the form TYPE/NAME..., TYPE[,TYPE] [NAME...] or POD.... Any error is a usage error.
func Parse(args []string) (refs []Ref, err error) {
	if len(args) == 0 {
		return nil, nil
	}
	if types, err := parseTypes(args[0]); err == nil {
		return refsOf(types, args[1:])
	}
	if _, isType := kinds.Named(args[0]); isType && len(args) > 1 {
		_, err := parseType(args[0])
		return nil, err
	}
	for _, arg := range args {
		if !strings.Contains(arg, "/") {
			arg = "pod/" + arg
		}
		ref, err := ParseRef(arg)
		if err != nil {
			return nil, err
		}
		refs = append(refs, ref)
	}
	return refs, nil
}

// refsOf returns a ref for each name of each type or, without names, for each type.
func refsOf(types, names []string) (refs []Ref, _ error) {
	if slices.ContainsFunc(names, func(name string) bool { return strings.Contains(name, "/") }) {
		return nil, errors.New("give either TYPE NAME or TYPE/NAME, but not both")
	}
	if len(names) == 0 {
		names = []string{""}
	}
	for _, kind := range types {
		for _, name := range names {
			refs = append(refs, Ref{kind, name})
		}
	}
	return refs, nil
}

// ParseRef reads an argument of the form TYPE/NAME.
func ParseRef(arg string) (Ref, error) {
	word, name, _ := strings.Cut(arg, "/")
	if name == "" || strings.Contains(name, "/") {
		return Ref{}, fmt.Errorf("%q is not of the form TYPE/NAME, such as deploy/web; a namespace goes after -n", arg)
	}
	kind, err := parseType(word)
	return Ref{kind, name}, err
}

func parseTypes(words string) (types []string, _ error) {
	for word := range strings.SplitSeq(words, ",") {
		kind, err := parseType(word)
		if err != nil {
			return nil, err
		}
		types = append(types, kind)
	}
	return types, nil
}

func parseType(word string) (string, error) {
	if k, ok := kinds.Named(word); ok && (k.Kind == kinds.Pod || kinds.TemplateOf(k.New()) != nil) {
		return k.Kind, nil
	}
	const advice = "use pod, deploy, rs, rc, sts, job, cronjob or ds, and give a namespace with -n"
	return "", fmt.Errorf("berth cannot look up the pods of the type %q; %s", word, advice)
}

// Keep returns a filter for [inventory.New]. It keeps the pods that may be needed to find and explain the refs.
func (s Scope) Keep(refs []Ref) func(*v1.Pod) bool {
	return func(pod *v1.Pod) bool {
		return slices.ContainsFunc(refs, func(ref Ref) bool {
			if ref.Kind == kinds.Pod {
				return s.Admits(pod) && (ref.Name == "" || ref.Name == pod.Name)
			}
			owner := inventory.OwnerOf(pod).Name
			return owner == "" || strings.HasPrefix(owner, ref.Name)
		})
	}
}

// Find returns the objects in scope that a ref matches. It is an error if a ref with a name matches none.
func (s Scope) Find(inv *inventory.Inventory, ref Ref) ([]kinds.Object, error) {
	var found []kinds.Object
	var others []string
	wanted := func(namespace, name string, set labels.Set) bool {
		if !s.admits(namespace, set) {
			return false
		}
		others = append(others, name)
		return ref.Name == "" || ref.Name == name
	}
	if ref.Kind == kinds.Pod {
		for _, p := range inv.Pods("", func(p *inventory.Pod) bool { return wanted(p.Namespace, p.Name, p.Labels) }) {
			found = append(found, p.Object())
		}
	} else {
		for _, obj := range inv.Objects(ref.Kind, "") {
			if wanted(obj.GetNamespace(), obj.GetName(), obj.GetLabels()) {
				found = append(found, obj)
			}
		}
	}
	isHome := func(obj kinds.Object) bool { return obj.GetNamespace() == s.Home }
	if !s.All && slices.ContainsFunc(found, isHome) {
		found = slices.DeleteFunc(found, func(obj kinds.Object) bool { return !isHome(obj) })
	}
	if len(found) == 0 && ref.Name != "" {
		return nil, s.notFound(inv, ref, others)
	}
	return found, nil
}

// FindOne returns the object that a ref with a name matches. It is an error if there is not exactly one.
func (s Scope) FindOne(inv *inventory.Inventory, ref Ref) (kinds.Object, error) {
	found, err := s.Find(inv, ref)
	if err != nil {
		return nil, err
	}
	if len(found) > 1 {
		first, second := found[0].GetNamespace(), found[1].GetNamespace()
		return nil, fmt.Errorf("there is a %s %q in both %s and %s; choose with -n", ref.Kind, ref.Name, first, second)
	}
	return found[0], nil
}

func (s Scope) notFound(inv *inventory.Inventory, ref Ref, others []string) error {
	message := fmt.Sprintf("found no %s %q", ref.Kind, ref.Name)
	if s.Only() != "" {
		message += " in the namespace " + s.Namespace
	}
	kind, _ := kinds.Named(ref.Kind)
	near, ok := nearest.Among(ref.Name, others)
	switch {
	case ok:
		return fmt.Errorf("%s; did you mean %q?", message, near)
	case slices.Contains(inv.Coverage().Forbidden, ref.Kind) && s.Only() == "":
		return fmt.Errorf("%s; listing %s across the cluster is forbidden, so name the namespace with -n", message, kind.Resource())
	case ref.Kind != kinds.Pod && !inv.Coverage().Listed && inv.Objects(ref.Kind, "") == nil:
		return fmt.Errorf("%s; the input has no %s, so add them to it, or give the manifest with --apply", message, kind.Plural)
	}
	return errors.New(message + "; check the name, and any -n and -l")
}
