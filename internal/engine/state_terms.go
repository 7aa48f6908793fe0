package engine

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strconv"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A Term is one pod's affinity or anti-affinity towards other pods.
type Term struct {
	Pods        PodSelector
	TopologyKey string
	// Repels marks anti-affinity.
	Repels bool
	// Required marks a hard rule. The others are preferences, with a Weight.
	Required bool
	Weight   int32
}

// termsOf parses a pod's four lists of terms. As in kube-scheduler, a list with
// a term that does not parse is left out whole.
func termsOf(pod *v1.Pod) (terms []Term, err error) {
	affinity := pod.Spec.Affinity
	if affinity == nil {
		return nil, nil
	}
	addList := func(like Term, list []v1.WeightedPodAffinityTerm) {
		before := len(terms)
		for _, t := range list {
			pods, parseErr := selectorOf(t.PodAffinityTerm, pod.Namespace)
			if parseErr != nil {
				terms = terms[:before]
				err = cmp.Or(err, parseErr)
				return
			}
			like.Pods, like.TopologyKey, like.Weight = pods, t.PodAffinityTerm.TopologyKey, t.Weight
			terms = append(terms, like)
		}
	}
	if a := affinity.PodAffinity; a != nil {
		addList(Term{Required: true}, unweighted(a.RequiredDuringSchedulingIgnoredDuringExecution))
		addList(Term{}, a.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	if a := affinity.PodAntiAffinity; a != nil {
		addList(Term{Repels: true, Required: true}, unweighted(a.RequiredDuringSchedulingIgnoredDuringExecution))
		addList(Term{Repels: true}, a.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	return terms, err
}

func unweighted(list []v1.PodAffinityTerm) []v1.WeightedPodAffinityTerm {
	out := make([]v1.WeightedPodAffinityTerm, len(list))
	for i := range list {
		out[i].PodAffinityTerm = list[i]
	}
	return out
}

func selectorOf(term v1.PodAffinityTerm, ownNamespace string) (s PodSelector, err error) {
	s.Labels, err = metav1.LabelSelectorAsSelector(term.LabelSelector)
	if err != nil {
		return s, fmt.Errorf("labelSelector of a pod affinity term: %w", err)
	}
	s.Namespaces = term.Namespaces
	if term.NamespaceSelector != nil {
		s.NamespaceLabels, err = metav1.LabelSelectorAsSelector(term.NamespaceSelector)
		if err != nil {
			return s, fmt.Errorf("namespaceSelector of a pod affinity term: %w", err)
		}
	} else if len(s.Namespaces) == 0 {
		s.Namespaces = []string{ownNamespace}
	}
	return s, nil
}

// A sharedTerm is a term of assigned pods, stored once however many have it.
type sharedTerm struct {
	Term
	key          string
	selectorKeys []selectorKey
	users        int // the pods that have the term, including those on unknown nodes
	holders      Count
}

func newSharedTerm(t Term) *sharedTerm {
	key := t.Pods.appendKey(make([]byte, 0, 256))
	key = appendStrings(key, t.TopologyKey, strconv.FormatBool(t.Repels), strconv.FormatBool(t.Required), strconv.Itoa(int(t.Weight)))
	return &sharedTerm{Term: t, key: string(key)}
}

// TermsAbout yields the distinct affinity terms of assigned pods that select p and for which wanted returns
// true. Each comes with the count of the pods that have it. A rule that calls it must be a [Watcher] of Namespaces.
func (v *View) TermsAbout(p *Pod, wanted func(Term) bool) iter.Seq2[Term, *Count] {
	v.cluster.trace.noteTerms(wanted)
	return func(yield func(Term, *Count) bool) {
		for held := range v.cluster.termIndex.near(p.Namespace, p.Labels) {
			if wanted(held.Term) && v.Matches(held.Pods, p) && !yield(held.Term, &held.holders) {
				return
			}
		}
	}
}

// shareTerms swaps a new record's terms for the cluster's copies.
func (c *Cluster) shareTerms(p *AssignedPod) {
	for i, term := range p.terms {
		if c.terms[term.key] == nil {
			c.terms[term.key] = term
			term.holders.counts = func(p *AssignedPod) bool { return slices.Contains(p.terms, term) }
			term.selectorKeys = c.termIndex.add(term, c.groups, term.Pods)
		}
		p.terms[i] = c.terms[term.key]
		p.terms[i].users++
	}
}

func (c *Cluster) releaseTerms(p *AssignedPod) {
	for _, term := range p.terms {
		term.users--
		if term.users == 0 {
			c.termIndex.remove(term, term.selectorKeys)
			delete(c.terms, term.key)
		}
	}
}
