package engine

// A Kind is the kind of an API object, as a manifest spells it.
type Kind string

// The kinds of controller whose selectors are kept.
const (
	replicationControllers Kind = "ReplicationController"
	replicaSets            Kind = "ReplicaSet"
	statefulSets           Kind = "StatefulSet"
)

// SetServed records whether the API server serves a kind. Until it is called, every kind counts as served.
func (c *Cluster) SetServed(kind Kind, served bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unserved[kind] = !served
}

// Served reports whether the API server has the kind.
func (v *View) Served(kind Kind) bool { return !v.cluster.unserved[kind] }
