package algorithm

// A Describer is a rule that has a [Description]. Every built-in rule is a Describer. For a rule that a program
// registers, only the Summary is used: "berth policy rules" shows it.
type Describer interface {
	Describe() Description
}

// A Description is all that berth knows of a built-in rule, besides its code and the kinds
// that it watches. The Policy's schema and the manual's tables are generated from these.
type Description struct {
	// Names are what a Policy can call the rule. The first is the usual one.
	Names []string
	// PartOf is the name of a group of rules that includes this one, such as GeneralPredicates.
	PartOf string
	// ShownAs is the name in reports of a rule that runs [Always], and that no Policy can name.
	ShownAs string

	// Argument, if set, is the key under which an entry of a Policy gives the rule's settings. They
	// are decoded into a copy of the rule, whose method Validate() error is called if it has one.
	Argument string
	// Example is an example of those settings, in JSON.
	Example string

	// Summary says which nodes the rule refuses or favours: "nodes where a host port is taken".
	Summary string

	// Runs says when a predicate runs without being listed.
	Runs Runs
	// Weight, if above 0, makes a priority one of the providers' defaults, with that weight.
	Weight int64
	// Plugin is the name of the kube-scheduler plugin that does the same, if there is one.
	Plugin string
	// Contested marks a predicate that two schedulers can break by each placing a pod at the
	// same time. berth's admission webhook checks other schedulers' Bindings against these.
	Contested bool
}

// Runs says under which Policies a predicate runs. In the extender, only those that are listed do.
type Runs int

const (
	// IfListed runs only if the Policy lists it. This is the default.
	IfListed Runs = iota
	// InProviders also runs under a Policy that extends a provider, or lists no predicates.
	InProviders
	// ForSafety runs under every Policy, unless berth is told to take the Policy as written.
	ForSafety
	// Always runs under every Policy, even one that is taken as written.
	Always
)
