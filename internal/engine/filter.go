package engine

import (
	"context"
	"errors"
	"slices"
	"time"
)

// A stage is one predicate's part in an attempt.
type stage struct {
	Filter
	rule    *string
	refused NodeSet // the nodes that a rejection counts under this stage
	origin  origin

	relaxesAt time.Time // if it ever does
}

// An origin says what a stage stands for.
type origin uint8

const (
	ownRule    origin = iota
	nomination        // a rule's refusals with nominated pods counted
	anExtender
	lateness // the nodes that passed too late to be offered to extenders
)

// prepare returns the stages of those predicates that are wanted and have anything to check.
func (v *View) prepare(ctx context.Context, profile *Profile, p *Pod, wanted func(rule *string) bool) []stage {
	stages := make([]stage, 0, 4)
	for i := 0; i < len(profile.Predicates) && v.err == nil; i++ {
		predicate := &profile.Predicates[i]
		relaxesAt := v.relaxesAt(predicate, p)
		if v.rule = &predicate.Name; !wanted(v.rule) || v.hasCome(relaxesAt) {
			continue
		}
		if f := v.filterOf(ctx, predicate, p); f.Everywhere != nil || f.Check != nil {
			stages = append(stages, stage{Filter: f, rule: v.rule, relaxesAt: relaxesAt})
		}
	}
	if v.err != nil {
		return nil
	}
	return relaxableLast(stages)
}

var errCannotWrite = errors.New("its Filter has Reserve or Reset, but only the objects of built-in rules can be written; remove those fields")

// filterOf prepares the predicate that is running.
func (v *View) filterOf(ctx context.Context, predicate *NamedPredicate, p *Pod) Filter {
	f, err := predicate.Filter(ctx, p, v)
	v.Fail(err)
	if predicate.Custom && (f.Reserve != nil || f.Reset != nil) {
		v.Fail(errCannotWrite)
	}
	return f
}

// check asks one stage about one node.
func (v *View) check(s *stage, n *Node) Verdict {
	if v.rule = s.rule; s.Everywhere != nil {
		return Refused
	}
	return s.Check(n)
}

func everyRule(*string) bool { return true }

func refusesEverywhere(s stage) bool { return s.Everywhere != nil }

// filter runs the predicates in order. It returns those of the nodes given that
// pass them all, and the stages of the predicates that had anything to check.
func (v *View) filter(ctx context.Context, profile *Profile, p *Pod, among NodeSet) (feasible NodeSet, stages []stage) {
	feasible, stages = among, v.prepare(ctx, profile, p, everyRule)
	if v.err != nil || slices.ContainsFunc(stages, func(s stage) bool { return refusesEverywhere(s) && !s.isRelaxable() }) {
		feasible = NodeSet{}
	}
	for i := range stages {
		s := &stages[i]
		if v.rule = s.rule; s.Everywhere != nil {
			feasible = NodeSet{}
		} else if v.err == nil {
			asked := feasible
			if profile.CountAllRefusals {
				asked = among
			}
			s.refused = asked.Minus(v.passing(s.rule, s.Reads, s.Check, asked))
			feasible = feasible.Minus(s.refused)
		}
	}
	return feasible, stages
}

// passing returns those of the nodes given that pass a check, running it on as
// few of them as what it reads allows.
func (v *View) passing(rule *string, reads Reads, check func(*Node) Verdict, among NodeSet) NodeSet {
	c := v.cluster
	c.trace.noteReads(reads)
	if s := reads.stricter; s != nil && !c.exhaustive {
		reads.stricter = nil
		doubtful := among.Minus(v.passing(rule, s.Reads, s.Check, among))
		if doubtful.isEmpty() {
			return among
		}
		return among.Minus(doubtful.Minus(v.passing(rule, reads, check, doubtful)))
	}
	var fits NodeSet
	classes, unjudged := c.classify(reads, among)
	for _, class := range classes {
		if check(&c.nodes[class.first()]) == Fits {
			fits.addAll(class)
		}
	}
	col := c.column(rule, reads, bitAnswers)
	if col != nil {
		fits, unjudged = col.fits, among.Minus(col.known)
		if reads.objects {
			check = notingReads(c, check)
		}
	}

	fits.addAll(unjudged)
	for _, slot := range c.scratch.list(unjudged) {
		if verdict := check(&c.nodes[slot]); verdict != Fits {
			fits.remove(slot)
			if col != nil && v.keepsAnswers() {
				col.refusals.add(verdict)
			}
		}
	}
	if col != nil && v.keepsAnswers() {
		col.fits = fits
		col.known.addAll(unjudged)
	}
	return among.And(fits)
}

// reasons puts a stage's refusal of a node into words, of which there is at least one.
func (s *stage) reasons(n *Node, verdict Verdict) []Reason {
	var reasons []Reason
	if s.Everywhere != nil {
		reasons = []Reason{*s.Everywhere}
	} else if s.Why != nil {
		reasons = s.Why(n, verdict)
	}
	if len(reasons) == 0 {
		reasons = []Reason{{}}
	}
	if reasons[0].Text == "" {
		reasons[0].Text = "node(s) didn't pass " + *s.rule
	}
	for i := range reasons {
		reasons[i].Unresolvable = reasons[i].Unresolvable || s.isRelaxable()
	}
	return reasons
}

// A VerdictTable numbers the reasons of a filter that cannot list them in advance.
// A text has the same number for every pod.
type VerdictTable map[Verdict]string

// VerdictFor returns the refusal that stands for the text.
func (t VerdictTable) VerdictFor(text string) Verdict {
	verdict := Verdict(hashOf(text)) | Refused
	t[verdict] = text
	return verdict
}
