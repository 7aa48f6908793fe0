package diagnose

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
)

// A label is a key with a value.
type label struct{ key, value string }

func (l label) String() string { return l.key + "=" + l.value }

// isNear reports whether two words differ as a slip of the hand would make them, and not as ssd does from hdd.
func isNear(a, b string) bool {
	const short, long, longest = 3, 8, 317 // the last is the limit for a label's key
	a, b = strings.ToLower(a), strings.ToLower(b)
	length := max(len(a), len(b))
	if length < short || length > longest {
		return a == b
	}
	distance := levenshtein.ComputeDistance(a, b)
	if distance != 2 {
		return distance < 2
	}
	return length >= long || slices.Equal(slices.Sorted(slices.Values([]byte(a))), slices.Sorted(slices.Values([]byte(b))))
}

// isNear reports whether just one of the key and the value is slightly different. A key may also have the wrong prefix.
func (l label) isNear(other label) bool {
	if l.key == other.key {
		return l.value != other.value && isNear(l.value, other.value)
	}
	return l.value == other.value && (isNear(l.key, other.key) || path.Base(l.key) == path.Base(other.key))
}

// meant returns the label of a node that was probably meant by one that no node has.
func (p proposer) meant(n *algorithm.Node, wanted label) (label, bool) {
	if p.labels.Has(wanted) {
		return label{}, false
	}
	for _, key := range slices.Sorted(maps.Keys(n.Labels)) {
		if own := (label{key, n.Labels[key]}); wanted.isNear(own) {
			return own, true
		}
	}
	return label{}, false
}

func correction(place string, wanted, meant label, apply func(*v1.PodSpec)) change {
	c := podChange(routine, fmt.Sprintf("change %s to %s in the %s", wanted, meant, place), apply)
	c.cause = fmt.Sprintf("its %s asks for %s, which no node has. Did you mean %s?", place, wanted, meant)
	return c
}

// correctSelectors proposes to correct the near misses in the nodeSelector and the required node affinity.
func (p proposer) correctSelectors(n *algorithm.Node) (changes []change) {
	keys, terms := p.unmet(n)
	for _, key := range keys {
		wanted := label{key, p.pod.Spec.NodeSelector[key]}
		meant, ok := p.meant(n, wanted)
		if !ok {
			continue
		}
		changes = append(changes, correction("nodeSelector", wanted, meant, func(spec *v1.PodSpec) {
			if _, ok := spec.NodeSelector[key]; ok {
				delete(spec.NodeSelector, key)
				spec.NodeSelector[meant.key] = meant.value
			}
		}))
	}
	for _, wanted := range wantedBy(terms) {
		if meant, ok := p.meant(n, wanted); ok {
			changes = append(changes, correction("node affinity", wanted, meant, func(spec *v1.PodSpec) { correctTerms(spec, wanted, meant) }))
		}
	}
	return changes
}

func wantedBy(terms []v1.NodeSelectorTerm) (labels []label) {
	for _, term := range terms {
		for _, r := range term.MatchExpressions {
			if r.Operator != v1.NodeSelectorOpIn {
				continue
			}
			for _, value := range r.Values {
				labels = append(labels, label{r.Key, value})
			}
		}
	}
	return labels
}

func correctTerms(spec *v1.PodSpec, wanted, meant label) {
	for _, term := range requiredTerms(spec) {
		for i, r := range term.MatchExpressions {
			at := slices.Index(r.Values, wanted.value)
			if r.Key == wanted.key && r.Operator == v1.NodeSelectorOpIn && at >= 0 {
				term.MatchExpressions[i].Key = meant.key
				r.Values[at] = meant.value
			}
		}
	}
}

func requiredTerms(spec *v1.PodSpec) []v1.NodeSelectorTerm {
	a := spec.Affinity
	if a == nil || a.NodeAffinity == nil || a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return nil
	}
	return a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
}

// nearToleration says which of a pod's tolerations just misses a taint, or returns "".
func nearToleration(tolerations []v1.Toleration, taint v1.Taint) string {
	for _, t := range tolerations {
		stated := label{t.Key, t.Value}
		if t.Operator == v1.TolerationOpExists {
			stated.value = taint.Value
		}
		if stated.isNear(label{taint.Key, taint.Value}) {
			shown := v1.Taint{Key: t.Key, Value: t.Value, Effect: t.Effect}
			return fmt.Sprintf("it tolerates %s, but the taint is %s.", shown.ToString(), taint.ToString())
		}
	}
	return ""
}
