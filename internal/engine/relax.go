package engine

import (
	"context"
	"iter"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
)

// relaxesAt returns when the predicate becomes a preference for the pod, or the zero
// time if it never does. A pod that has not been told that it is unscheduled is about to be.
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

func (v *View) hasCome(t time.Time) bool { return !t.IsZero() && !t.After(v.now) }

// A preference is what is left of a predicate that has been relaxed.
type preference struct {
	rule    *string
	passing NodeSet
}

func (v *View) preferences(ctx context.Context, profile *Profile, p *Pod, among NodeSet) (out []preference) {
	for i := 0; i < len(profile.Predicates) && v.err == nil; i++ {
		predicate := &profile.Predicates[i]
		if v.rule = &predicate.Name; !v.hasCome(v.relaxesAt(predicate, p)) {
			continue
		}
		switch f := v.filterOf(ctx, predicate, p); {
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
func (v *View) waived(ctx context.Context, list *shortlist, nodes NodeSet) (rules []string) {
	for _, preference := range v.preferences(ctx, list.profile, list.pod, nodes) {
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

// relaxableLast lets every other rule have its say on a node first.
func relaxableLast(stages []stage) []stage {
	if !slices.ContainsFunc(stages, stage.isRelaxable) {
		return stages
	}
	firm := slices.DeleteFunc(slices.Clone(stages), stage.isRelaxable)
	return append(firm, slices.DeleteFunc(stages, func(s stage) bool { return !s.isRelaxable() })...)
}

func (s stage) isRelaxable() bool { return !s.relaxesAt.IsZero() }

// opensAt returns, if some node is refused by relaxable predicates alone, when the
// last of them gives way. Evicting pods before then would be for their sake.
func (list *shortlist) opensAt(among NodeSet) (at time.Time) {
	among = among.Minus(list.feasible)
	for _, s := range list.stages {
		switch {
		case s.isRelaxable() && s.relaxesAt.After(at):
			at = s.relaxesAt
		case s.isRelaxable():
		case s.Everywhere != nil:
			return time.Time{}
		default:
			among = among.Minus(s.refused)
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
	for i := 0; i < len(profile.Predicates) && earlier != nil; i++ {
		predicate := &profile.Predicates[i]
		if !v.hasCome(v.relaxesAt(predicate, p)) {
			continue
		}
		for u := range earlier {
			if u.ID() != IDOf(p) && (v.cluster.trace.saw(&predicate.Name, sawPods) || v.wouldCount(u.pod, p, func(rule *string) bool { return rule == &predicate.Name })) {
				peers = append(peers, u)
			}
		}
	}
	return peers
}
