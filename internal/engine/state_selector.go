package engine

import (
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/labels"
)

// A PodSelector picks pods by namespace and labels.
type PodSelector struct {
	// A pod's namespace must be among Namespaces, or have labels that match
	// NamespaceLabels, which may be nil. A rule that sets NamespaceLabels must
	// be a [Watcher] of Namespaces.
	Namespaces      []string
	NamespaceLabels labels.Selector
	// Labels must match the pod's own. It must not be nil.
	Labels labels.Selector
}

// Matches reports whether the selector picks the pod being judged.
func (v *View) Matches(s PodSelector, p *Pod) bool {
	return v.cluster.matches(s, p.Namespace, p.Labels)
}

func (c *Cluster) matches(s PodSelector, namespace string, podLabels labels.Set) bool {
	inNamespace := slices.Contains(s.Namespaces, namespace) ||
		s.NamespaceLabels != nil && s.NamespaceLabels.Matches(c.namespaceLabels(namespace))
	return inNamespace && s.Labels.Matches(podLabels)
}

// appendKey appends text that is equal only for selectors that pick the same pods.
func (s PodSelector) appendKey(key []byte) []byte {
	key = appendStrings(key, s.Namespaces...)
	key = appendSelector(key, s.NamespaceLabels)
	return appendSelector(key, s.Labels)
}

// appendSelector does not use the selector's String, which is empty both for
// everything and for nothing.
func appendSelector(key []byte, s labels.Selector) []byte {
	if s == nil || labels.MatchesNothing(s) {
		return append(key, '!')
	}
	requirements, _ := s.Requirements()
	for _, r := range requirements {
		key = appendStrings(key, r.Key(), string(r.Operator()))
		key = appendStrings(key, r.ValuesUnsorted()...)
	}
	return append(key, '.')
}

// appendStrings appends a list in a form that no other list shares.
func appendStrings(key []byte, list ...string) []byte {
	for _, s := range list {
		key = strconv.AppendInt(key, int64(len(s)), 10)
		key = append(append(key, ':'), s...)
	}
	return append(key, ';')
}
