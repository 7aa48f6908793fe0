package engine

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
)

// A Namespace is all that a cluster remembers of one. It is never modified.
type Namespace struct {
	Labels, Annotations map[string]string
}

// Namespace returns nil for a namespace that the cluster does not have. A rule that calls it must be a [Watcher] of
// Namespaces, and the key of its [Reads] must cover what it takes from the result.
func (v *View) Namespace(name string) *Namespace { return v.cluster.namespaces[name] }

func (c *Cluster) namespaceLabels(name string) labels.Set {
	if namespace := c.namespaces[name]; namespace != nil {
		return namespace.Labels
	}
	return nil
}

// setNamespace takes nil for a namespace that has been deleted.
func (c *Cluster) setNamespace(name string, namespace *Namespace) bool {
	before, labelsBefore := c.namespaces[name], c.namespaceLabels(name)
	if before.equal(namespace) {
		return false
	}
	c.onRollback(func() { c.setNamespace(name, before) })
	c.namespaces[name] = namespace
	if namespace == nil {
		delete(c.namespaces, name)
	}
	if !maps.Equal(labelsBefore, c.namespaceLabels(name)) {
		c.dropCounts(func(count *cachedCount) bool {
			return slices.ContainsFunc(count.query.Selectors, PodSelector.readsNamespaceLabels)
		})
	}
	return true
}

func (n *Namespace) equal(other *Namespace) bool {
	if n == nil || other == nil {
		return n == other
	}
	return maps.Equal(n.Labels, other.Labels) && maps.Equal(n.Annotations, other.Annotations)
}

func (s PodSelector) readsNamespaceLabels() bool {
	return s.NamespaceLabels != nil && !s.NamespaceLabels.Empty()
}
