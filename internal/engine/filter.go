package engine

import (
	"context"
	"errors"
	"slices"
	"time"
)

// A preparedFilter is one predicate's [Filter] for the pod being judged, with the nodes that it has refused.
type preparedFilter struct {
	Filter
	rule    *string
	refused NodeSet // the nodes that a Rejection counts under this filter
	origin  origin

	relaxesAt time.Time // zero if the predicate is never relaxed
}

// An origin says where a preparedFilter's refusals come from.
type origin uint8

const (
	ownRule    origin = iota // a predicate of the profile
	nomination               // a predicate, once nominated pods are counted
	anExtender
	passedTooLate // the nodes that passed too late to be offered to extenders
)

// prepare calls Filter on each predicate that is wanted and has not been relaxed. It leaves out those with nothing to check.
func (v *View) prepare(ctx context.Context, profile *Profile, p *Pod, wanted func(rule *string) bool) []preparedFilter {
	filters := make([]preparedFilter, 0, 4)
	for i := range profile.Predicates {
		if v.err != nil {
			break
		}
		predicate := &profile.Predicates[i]
		relaxesAt := v.relaxesAt(predicate, p)
		v.rule = &predicate.Name
		if !wanted(v.rule) || v.isDue(relaxesAt) {
			continue
		}
		if f := v.filterOf(ctx, predicate, p); f.Everywhere != nil || f.Check != nil {
			filters = append(filters, preparedFilter{Filter: f, rule: v.rule, relaxesAt: relaxesAt})
		}
	}
	if v.err != nil {
		return nil
	}
	return relaxableLast(filters)
}

var errCannotWrite = errors.New("its Filter has Reserve or Reset, but only the objects of built-in rules can be written; " +
	"remove those fields")

// filterOf calls Filter on one predicate. The caller must have set v.rule to it.
func (v *View) filterOf(ctx context.Context, predicate *NamedPredicate, p *Pod) Filter {
	f, err := predicate.Filter(ctx, p, v)
	v.Fail(err)
	if predicate.Custom && (f.Reserve != nil || f.Reset != nil) {
		v.Fail(errCannotWrite)
	}
	return f
}

// check runs one filter on one node.
func (v *View) check(f *preparedFilter, n *Node) Verdict {
	v.rule = f.rule
	if f.Everywhere != nil {
		return Refused
	}
	return f.Check(n)
}

func everyRule(*string) bool { return true }

func refusesEverywhere(f preparedFilter) bool { return f.Everywhere != nil }

// filter runs the predicates in order, without regard to nominated pods. It returns the nodes that pass them
// all, and the filters of the predicates that had anything to check.
func (v *View) filter(ctx context.Context, profile *Profile, p *Pod, among NodeSet) (feasible NodeSet, filters []preparedFilter) {
	feasible = among
	filters = v.prepare(ctx, profile, p, everyRule)
	if v.err != nil || slices.ContainsFunc(filters, func(f preparedFilter) bool { return refusesEverywhere(f) && !f.isRelaxable() }) {
		feasible = NodeSet{}
	}
	for i := range filters {
		f := &filters[i]
		v.rule = f.rule
		if f.Everywhere != nil {
			feasible = NodeSet{}
		} else if v.err == nil {
			asked := feasible
			if profile.CountAllRefusals {
				asked = among
			}
			f.refused = asked.Minus(v.passing(f.rule, f.Reads, f.Check, asked))
			feasible = feasible.Minus(f.refused)
		}
	}
	return feasible, filters
}

// passing returns those of the given nodes that pass a check. It runs the check on as few nodes as the [Reads]
// allow, by using a stricter check, classes of nodes, or cached results.
func (v *View) passing(rule *string, reads Reads, check func(*Node) Verdict, among NodeSet) NodeSet {
	c := v.cluster
	c.trace.noteReads(reads)
	if stricter := reads.stricter; stricter != nil && !c.exhaustive {
		reads.stricter = nil
		doubtful := among.Minus(v.passing(rule, stricter.Reads, stricter.Check, among))
		if doubtful.isEmpty() {
			return among
		}
		refused := doubtful.Minus(v.passing(rule, reads, check, doubtful))
		return among.Minus(refused)
	}
	var fits NodeSet
	classes, unjudged := c.classify(reads, among)
	for _, class := range classes {
		if check(&c.nodes[class.first()]) == Fits {
			fits.addAll(class)
		}
	}
	cache := c.cacheFor(rule, reads, bitResults)
	if cache != nil {
		fits = cache.fits
		unjudged = among.Minus(cache.known)
		if reads.objects {
			check = notingReads(c, check)
		}
	}

	fits.addAll(unjudged)
	for _, slot := range c.scratch.list(unjudged) {
		if verdict := check(&c.nodes[slot]); verdict != Fits {
			fits.remove(slot)
			if cache != nil && v.canCache() {
				cache.refusals.add(verdict)
			}
		}
	}
	if cache != nil && v.canCache() {
		cache.fits = fits
		cache.known.addAll(unjudged)
	}
	return among.And(fits)
}

// reasons says why the filter refused a node. It returns at least one reason.
func (f *preparedFilter) reasons(n *Node, verdict Verdict) []Reason {
	var reasons []Reason
	if f.Everywhere != nil {
		reasons = []Reason{*f.Everywhere}
	} else if f.Why != nil {
		reasons = f.Why(n, verdict)
	}
	if len(reasons) == 0 {
		reasons = []Reason{{}}
	}
	if reasons[0].Text == "" {
		reasons[0].Text = "node(s) didn't pass " + *f.rule
	}
	for i := range reasons {
		reasons[i].Unresolvable = reasons[i].Unresolvable || f.isRelaxable()
	}
	return reasons
}

// A VerdictTable maps verdicts to the texts of their reasons, for a filter that cannot list its reasons in
// advance. A text gets the same verdict for every pod.
type VerdictTable map[Verdict]string

// VerdictFor adds the text to the table, and returns its verdict, which is never [Fits].
func (t VerdictTable) VerdictFor(text string) Verdict {
	verdict := Verdict(hashOf(text)) | Refused
	t[verdict] = text
	return verdict
}

// A filterResult holds the nodes that are feasible for a pod, and the filters that refused the others.
type filterResult struct {
	attemptInput
	among    NodeSet // the nodes that were filtered
	feasible NodeSet
	filters  []preparedFilter
	recheck  recheck // the latest one, kept so that the next can reuse its memory
	refusals refusalMemo
}

// filterNodes runs the predicates on some nodes, and then applies the extenders' results.
func (v *View) filterNodes(ctx context.Context, input attemptInput, among NodeSet) *filterResult {
	filtered := v.runPredicates(ctx, input.profile, input.pod, among)
	if v.err == nil {
		filtered.applyExtenderResults(v, input.replies)
	}
	return filtered
}

// runPredicates finds which of the nodes pass the predicates, both with and without the pods nominated to them.
func (v *View) runPredicates(ctx context.Context, profile *Profile, p *Pod, among NodeSet) *filterResult {
	anyNominees := len(v.cluster.nominees) > 0
	if anyNominees && v.cluster.trace == nil {
		defer v.startTrace()()
	}
	filtered := &filterResult{attemptInput: attemptInput{profile: profile, pod: p}, among: among}
	filtered.feasible, filtered.filters = v.filter(ctx, profile, p, among)
	if anyNominees && v.err == nil {
		v.keepRoomForNominees(ctx, filtered)
	}
	return filtered
}

// addRefusals removes nodes that were refused by something other than a filter, such as an extender. It
// records them as one more filter, so that rejections and explanations need no special case.
func (filtered *filterResult) addRefusals(v *View, f preparedFilter, refusal func(*Node) (Reason, bool)) {
	texts := VerdictTable{}
	f.Filter = Filter{
		Check: func(n *Node) Verdict {
			if reason, refused := refusal(n); refused {
				return texts.VerdictFor(reason.Text)
			}
			return Fits
		},
		Why: func(n *Node, _ Verdict) []Reason {
			reason, _ := refusal(n)
			return []Reason{reason}
		},
	}
	f.refused = filtered.feasible.Minus(v.passing(f.rule, Reads{}, f.Check, filtered.feasible))
	filtered.feasible = filtered.feasible.Minus(f.refused)
	filtered.filters = append(filtered.filters, f)
}

func refusalsIn(byName map[string]Reason) func(*Node) (Reason, bool) {
	return func(n *Node) (Reason, bool) {
		reason, refused := byName[n.Name]
		return reason, refused
	}
}
