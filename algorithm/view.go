package algorithm

import (
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/internal/engine"
)

// A View is how a rule sees the cluster while one pod is judged. [engine.View] describes its methods:
//
//   - Nodes: All, Nodes, Node and Select
//   - What is requested of them: Resource
//   - Counting pods: Count, Peers, Siblings, Requested and Tally
//   - Who owns the pod: Namespace, Services and ControllerSelector
//   - The time and the release: Now, RecheckAt and Behaviour
//   - Reporting an error from a Check or a Score: Fail and Warn
//
// For other objects, use [Get].
type View = engine.View

// A Pod is the pod being judged. It embeds the API object, and has its Requests, HostPorts
// and affinity Terms worked out. See [engine.Pod].
type Pod = engine.Pod

// NewPod prepares a pod, for a rule that considers some pod besides the one being judged.
func NewPod(pod *v1.Pod) *Pod { return engine.NewPod(pod) }

// A PodID is a pod's Namespace, Name and UID.
type PodID = engine.PodID

// IDOf returns a pod's identity.
func IDOf(pod metav1.Object) PodID { return engine.IDOf(pod) }

// A Node embeds a node's API object. Its method Pods returns the pods on it, and Usage what
// they have requested of a resource. See [engine.Node].
type Node = engine.Node

// A NodeSet is a set of nodes. See [engine.NodeSet].
type NodeSet = engine.NodeSet

// An AssignedPod is what is remembered of a pod that has a node, such as its Labels and Requests.
// See [engine.AssignedPod].
type AssignedPod = engine.AssignedPod

// The parts of pods and nodes.
type (
	// A Request is an Amount of a resource: millicores of cpu, and whole units of the rest.
	Request = engine.Request
	// Usage is what one node has Allocatable of a resource, and how much has been Requested.
	Usage = engine.Usage
	// A Resource has every node's [Usage] of one resource.
	Resource = engine.Resource
	// A HostPort is a port that a pod opens on its node.
	HostPort = engine.HostPort
	// A Term is one pod's affinity or anti-affinity towards other pods.
	Term = engine.Term
	// A Service has the Name and the Selector of a Kubernetes Service.
	Service = engine.Service
)

// The types for counting pods.
type (
	// A PodSelector picks pods by namespace and labels. See [engine.PodSelector].
	PodSelector = engine.PodSelector
	// A PodQuery describes the pods for a view to count. See [engine.PodQuery].
	PodQuery = engine.PodQuery
	// A Count is a number of pods on each node. See [engine.Count].
	Count = engine.Count
	// A Topology sorts nodes into domains, such as zones or racks. See [engine.Topology].
	Topology = engine.Topology
	// ByLabel is the topology with a domain for each value of a node label.
	ByLabel = engine.ByLabel
	// A Tally adds up counts for each domain of a topology. See [engine.Tally].
	Tally = engine.Tally
)

// Behaviour has a named switch for each difference between the releases of kube-scheduler. See [engine.Behaviour].
type Behaviour = engine.Behaviour
