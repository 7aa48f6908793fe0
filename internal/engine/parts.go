package engine

import "iter"

// A PartsReader is a custom rule that says which parts of pods and nodes it reads. A
// snapshot leaves out what the built-in rules do not read, unless it is taken with a
// Policy whose rules ask for more. On a snapshot, the answers of a custom rule that
// is no PartsReader count as incomplete.
type PartsReader interface {
	PartsRead() Parts
}

// Parts are some of what API objects hold.
type Parts struct {
	// Annotations are keys.
	Annotations []string
	// AnyAnnotation is for a rule that loops over annotations, or works out their keys.
	AnyAnnotation bool
	// Fields each have the name of a Go type and a JSON key, such as "PodSpec.serviceAccountName".
	// With no type, as in ".serviceAccountName", the key can be in any.
	Fields []string
}

// PartsReaders yields the name of each rule that may read more than a snapshot usually keeps: the
// custom ones, and any built-in [PartsReader]. With it comes the rule, or nil if that does not say what it reads.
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
