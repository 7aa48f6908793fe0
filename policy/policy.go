// Package policy holds a scheduler Policy as data.
//
// Start at [Load], which reads the classic kube-scheduler Policy file and checks
// its shape. A registry checks that the rules it names exist: see
// package factory. Both report every [Fault] at once, each with its place in the file.
package policy

import (
	"cmp"
	"encoding/json"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/internal/config/document"
)

// A Policy names the rules to schedule by. The zero Policy means the default provider's.
type Policy struct {
	Kind       string `json:"kind,omitempty"`
	APIVersion string `json:"apiVersion,omitempty"`

	// Extends names a provider whose rules the lists below are added to.
	Extends string `json:"extends,omitempty"`

	// Variables are expressions that the CEL rules can use by name.
	Variables []Variable `json:"variables,omitempty"`

	// A nil list means the default provider's rules. An empty list means none.
	Predicates []Predicate `json:"predicates,omitzero"`
	Priorities []Priority  `json:"priorities,omitzero"`

	Extenders []Extender `json:"extenders,omitempty"`

	// HardPodAffinitySymmetricWeight is what InterPodAffinityPriority gives for
	// each placed pod whose required affinity matches the new one. It runs up
	// to 100, and 0 means 1.
	HardPodAffinitySymmetricWeight int32 `json:"hardPodAffinitySymmetricWeight,omitempty"`

	// AlwaysCheckAllPredicates counts a node under every predicate that refuses
	// it in a pod's status, not only under the first.
	AlwaysCheckAllPredicates bool `json:"alwaysCheckAllPredicates,omitempty"`

	source document.Decoder
}

// A Predicate is a known rule's name or, with an argument, any name at all.
type Predicate struct {
	Name     string    `json:"name"`
	Argument *Argument `json:"argument,omitempty"`

	// RelaxAfter turns the rule into a preference for a pod that has been unscheduled for this long. It is not allowed on
	// a built-in rule that takes no argument.
	RelaxAfter *metav1.Duration `json:"relaxAfter,omitempty"`

	// Mode is [Enforce] if it is empty.
	Mode Mode `json:"mode,omitempty"`
}

// A Mode says whether a predicate refuses nodes.
type Mode string

const (
	// Enforce refuses the nodes that fail the predicate.
	Enforce Mode = "enforce"
	// Audit refuses none, and reports each placement that the predicate would have refused.
	Audit Mode = "audit"
)

// A Variable is a CEL expression that rules, and later variables, can use as variables.NAME.
type Variable struct {
	Name       string `json:"name"`
	Expression string `json:"expression"`
}

// A Priority is like a [Predicate], with a weight from 1 to [MaxWeight].
type Priority struct {
	Name     string    `json:"name"`
	Weight   int64     `json:"weight"`
	Argument *Argument `json:"argument,omitempty"`
}

// MaxWeight keeps a node's total score far from overflowing.
const MaxWeight = 1<<31 - 1

// An Argument defines a rule. It has exactly one member.
type Argument struct {
	// For both.
	CEL *CEL `json:"cel,omitempty"`

	// For predicates.
	ServiceAffinity *ServiceAffinity `json:"serviceAffinity,omitempty"`
	LabelsPresence  *LabelsPresence  `json:"labelsPresence,omitempty"`

	// For priorities.
	ServiceAntiAffinity *ServiceAntiAffinity `json:"serviceAntiAffinity,omitempty"`
	LabelPreference     *LabelPreference     `json:"labelPreference,omitempty"`
	CapacityRatio       *CapacityRatio       `json:"requestedToCapacityRatioArguments,omitempty"`

	// Registered holds the members with any other key: each is the name of a
	// rule that a program registered, with that rule's settings.
	Registered map[string]json.RawMessage `json:"-"`
}

// CEL is a rule written in the Common Expression Language.
type CEL struct {
	// Expression gives true or false for a predicate, and 0 to 100 for a priority.
	Expression string `json:"expression"`
	// When, if set, reads the pod alone and says whether the rule applies to it.
	When string `json:"when,omitempty"`
	// Message is a predicate's reason for a refusal: "node(s) had too many replicas".
	Message string `json:"message,omitempty"`
}

// ServiceAffinity keeps a Service's pods on nodes that agree on the labels.
type ServiceAffinity struct {
	Labels []string `json:"labels"`
}

// LabelsPresence demands that a node have all of the labels, or none.
type LabelsPresence struct {
	Labels   []string `json:"labels"`
	Presence bool     `json:"presence"`
}

// ServiceAntiAffinity spreads a Service's pods over the values of a label.
type ServiceAntiAffinity struct {
	Label string `json:"label"`
}

// LabelPreference favours the nodes that have a label, or those that lack it.
type LabelPreference struct {
	Label    string `json:"label"`
	Presence bool   `json:"presence"`
}

// CapacityRatio scores a node by a curve over how full it would be.
type CapacityRatio struct {
	Shape []ShapePoint `json:"shape"`
	// Resources default to cpu and memory.
	Resources []ResourceWeight `json:"resources,omitempty"`
}

// A ShapePoint gives a score from 0 to [MaxShapeScore] at a utilization from 0 to 100.
type ShapePoint struct {
	Utilization int32 `json:"utilization"`
	Score       int32 `json:"score"`
}

// MaxShapeScore is the best score of a [ShapePoint].
const MaxShapeScore = 10

// A ResourceWeight is a resource's share in a [CapacityRatio]. A weight of 0 means 1.
type ResourceWeight struct {
	Name   string `json:"name"`
	Weight int32  `json:"weight,omitempty"`
}

// An Extender is a webhook for the scheduler to call.
type Extender struct {
	// A call is a POST to URLPrefix/verb. An empty verb is never called.
	URLPrefix      string `json:"urlPrefix"`
	FilterVerb     string `json:"filterVerb,omitempty"`
	PrioritizeVerb string `json:"prioritizeVerb,omitempty"`
	PreemptVerb    string `json:"preemptVerb,omitempty"`
	BindVerb       string `json:"bindVerb,omitempty"`

	// Weight is needed with a PrioritizeVerb.
	Weight int64 `json:"weight,omitempty"`

	// EnableHTTPS has no effect. The URL chooses the scheme, and only
	// [TLSConfig.Insecure] turns off the check of the certificate.
	EnableHTTPS bool       `json:"enableHttps,omitempty"`
	TLSConfig   *TLSConfig `json:"tlsConfig,omitempty"`

	// HTTPTimeout is written in nanoseconds. 0 means 5 s.
	HTTPTimeout time.Duration `json:"httpTimeout,omitempty"`

	// NodeCacheCapable exchanges node names in place of whole nodes.
	NodeCacheCapable bool `json:"nodeCacheCapable,omitempty"`

	// ManagedResources, if any, limit the calls to pods that use one of them.
	ManagedResources []ManagedResource `json:"managedResources,omitempty"`

	// Ignorable lets scheduling go on when the extender fails.
	Ignorable bool `json:"ignorable,omitempty"`
}

// TLSConfig sets up the connection to an [Extender]. Data, which is PEM, wins over a file.
type TLSConfig struct {
	Insecure   bool   `json:"insecure,omitempty"`
	ServerName string `json:"serverName,omitempty"`
	CertFile   string `json:"certFile,omitempty"`
	KeyFile    string `json:"keyFile,omitempty"`
	CAFile     string `json:"caFile,omitempty"`
	CertData   []byte `json:"certData,omitempty"`
	KeyData    []byte `json:"keyData,omitempty"`
	CAData     []byte `json:"caData,omitempty"`
}

// A ManagedResource is an extended resource that an [Extender] looks after.
type ManagedResource struct {
	Name string `json:"name"`
	// IgnoredByScheduler leaves the resource out of the scheduler's own fit check.
	IgnoredByScheduler bool `json:"ignoredByScheduler,omitempty"`
}

// Digest identifies what the Policy says, whatever the format and the comments of its file.
func (p *Policy) Digest() string {
	var registered []map[string]json.RawMessage
	for _, entry := range p.Predicates {
		registered = append(registered, cmp.Or(entry.Argument, &Argument{}).Registered)
	}
	for _, entry := range p.Priorities {
		registered = append(registered, cmp.Or(entry.Argument, &Argument{}).Registered)
	}
	text, _ := json.Marshal(struct { // it fails only for settings that are not JSON, and those do not build
		Policy     *Policy
		Registered []map[string]json.RawMessage
	}{p, registered})
	return document.Digest(text)
}

// IgnoredResources returns the resources that some extender marks as ignoredByScheduler.
func (p *Policy) IgnoredResources() (names []v1.ResourceName) {
	for _, extender := range p.Extenders {
		for _, resource := range extender.ManagedResources {
			if resource.IgnoredByScheduler {
				names = append(names, v1.ResourceName(resource.Name))
			}
		}
	}
	return names
}
