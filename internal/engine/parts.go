package engine

import "iter"

// A Watcher is a rule that reads objects other than nodes and pods, and says which kinds.
// A live scheduler watches only the kinds that its rules ask for.
type Watcher interface {
	Watches() []Kind
}

// A PartsReader is a custom rule that says which parts of pods and nodes it reads. A snapshot leaves out what
// the built-in rules do not read, unless it is taken with a Policy whose rules ask for more. If a custom rule
// is not a PartsReader, its results on a snapshot count as incomplete.
type PartsReader interface {
	PartsRead() Parts
}

// Parts names annotations and fields of API objects.
type Parts struct {
	// Annotations are the keys of the annotations that the rule reads.
	Annotations []string
	// AnyAnnotation is for a rule that loops over annotations, or works out their keys.
	AnyAnnotation bool
	// Fields are each the name of a Go type and a JSON key, such as "PodSpec.serviceAccountName". Without the
	// type, as in ".serviceAccountName", the key can be in any type.
	Fields []string
}

// PartsReaders yields the rules that may read more than a snapshot usually keeps: the custom ones, and any
// built-in [PartsReader]. Each comes as its name and its PartsReader, which is nil if the rule does not say
// what it reads.
func PartsReaders(p *Profile) iter.Seq2[string, PartsReader] {
	return func(yield func(string, PartsReader) bool) {
		for _, rule := range p.Predicates {
			reader, _ := rule.Predicate.(PartsReader)
			if (rule.Custom || reader != nil) && !yield(rule.Name, reader) {
				return
			}
		}
		for _, rule := range p.Priorities {
			reader, _ := rule.Priority.(PartsReader)
			if (rule.Custom || reader != nil) && !yield(rule.Name, reader) {
				return
			}
		}
	}
}
