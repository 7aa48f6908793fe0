package engine

import (
	"context"
	"iter"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
)

// relaxesAt returns when the predicate becomes a preference for the pod, or the zero time if it never does.
// The wait starts when the pod got PodScheduled=False, or now if it does not have that condition yet.
func (v *View) relaxesAt(predicate *NamedPredicate, p *Pod) time.Time {
	if predicate.RelaxAfter <= 0 {
		return time.Time{}
	}
	since := v.now
	for _, c := range p.Status.Conditions {
		if c.Type == v1.PodScheduled && c.Status == v1.ConditionFalse && !c.LastTransitionTime.IsZero() {
			since = c.LastTransitionTime.Time
		}
	}
	return since.Add(predicate.RelaxAfter)
}

func (v *View) isDue(t time.Time) bool { return !t.IsZero() && !t.After(v.now) }

// A preference is a predicate that has been relaxed. It refuses no node, but the nodes that pass it score higher.
type preference struct {
	rule    *string
	passing NodeSet
}

func (v *View) preferences(ctx context.Context, profile *Profile, p *Pod, among NodeSet) (out []preference) {
	for i := range profile.Predicates {
		if v.err != nil {
			break
		}
		predicate := &profile.Predicates[i]
		v.rule = &predicate.Name
		if !v.isDue(v.relaxesAt(predicate, p)) {
			continue
		}
		f := v.filterOf(ctx, predicate, p)
		switch {
		case v.err != nil:
		case f.Everywhere != nil:
			out = append(out, preference{rule: v.rule})
		case f.Check != nil:
			out = append(out, preference{v.rule, v.passing(v.rule, f.Reads, f.Check, among)})
		}
	}
	return out
}

// waived names the relaxed predicates that would have refused every one of the nodes.
func (v *View) waived(ctx context.Context, filtered *filterResult, nodes NodeSet) (rules []string) {
	for _, preference := range v.preferences(ctx, filtered.profile, filtered.pod, nodes) {
		if preference.passing.Len() == 0 {
			rules = append(rules, *preference.rule)
		}
	}
	return rules
}

// preferenceScore is what a node gains by passing a relaxed predicate: more than
// all the priorities and extenders together can give.
func (p *Profile) preferenceScore() int64 {
	weight := int64(1)
	for _, priority := range p.Priorities {
		weight += priority.Weight
	}
	for _, extender := range p.Extenders {
		weight += extender.Weight
	}
	return weight * MaxScore
}

// relaxableLast moves the filters that can be relaxed to the end, so that they refuse only nodes that pass all the others.
func relaxableLast(filters []preparedFilter) []preparedFilter {
	if !slices.ContainsFunc(filters, preparedFilter.isRelaxable) {
		return filters
	}
	firm := slices.DeleteFunc(slices.Clone(filters), preparedFilter.isRelaxable)
	return append(firm, slices.DeleteFunc(filters, func(f preparedFilter) bool { return !f.isRelaxable() })...)
}

func (f preparedFilter) isRelaxable() bool { return !f.relaxesAt.IsZero() }

// opensAt returns when the last relaxable predicate will be relaxed, if some node is refused by such
// predicates alone. Otherwise it returns the zero time. No pod should be evicted before then, since waiting is enough.
func (filtered *filterResult) opensAt(among NodeSet) (at time.Time) {
	among = among.Minus(filtered.feasible)
	for _, f := range filtered.filters {
		switch {
		case f.isRelaxable() && f.relaxesAt.After(at):
			at = f.relaxesAt
		case f.isRelaxable():
		case f.Everywhere != nil:
			return time.Time{}
		default:
			among = among.Minus(f.refused)
		}
	}
	if among.Len() == 0 {
		return time.Time{}
	}
	return at
}

// countedByPreferences returns the earlier pods whose placement could change what a
// relaxed predicate prefers. The preferences must have been worked out under a trace.
func (v *View) countedByPreferences(profile *Profile, p *Pod, earlier iter.Seq[*InFlightPod]) (peers []*InFlightPod) {
	if earlier == nil {
		return nil
	}
	for i := range profile.Predicates {
		predicate := &profile.Predicates[i]
		if !v.isDue(v.relaxesAt(predicate, p)) {
			continue
		}
		isThisRule := func(rule *string) bool { return rule == &predicate.Name }
		for inFlight := range earlier {
			if inFlight.ID() == IDOf(p) {
				continue
			}
			if v.cluster.trace.hasRead(&predicate.Name, readPods) || v.wouldCount(inFlight.pod, p, isThisRule) {
				peers = append(peers, inFlight)
			}
		}
	}
	return peers
}
