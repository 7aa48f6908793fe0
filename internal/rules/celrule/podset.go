package celrule

import (
	"bytes"
	"reflect"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/berth-scheduler/berth/algorithm"
)

// A podSet is some pods that an expression can count.
type podSet struct {
	name      string // peersName, siblingsName or podsName
	namespace string // "" for that of the pod being judged
	selector  labels.Selector
}

const everyNamespace = "*"

func podSetType() *types.Type { return types.NewOpaqueType("Pods") }

func selectPods(namespace, selector ref.Val) ref.Val {
	if name := string(namespace.(types.String)); name != "" && name != everyNamespace && validation.IsDNS1123Label(name) != nil {
		return types.NewErr("%.80q is not a namespace, which comes before the selector", name)
	}
	parsed, err := labels.Parse(string(selector.(types.String)))
	if err != nil {
		return types.NewErr("%q is not a label selector: %v", selector, err)
	}
	return podSet{podsName, string(namespace.(types.String)), parsed}
}

func (s podSet) count(p *algorithm.Pod, v *algorithm.View) *algorithm.Count {
	selector := algorithm.PodSelector{Namespaces: []string{s.namespace}, Labels: s.selector}
	switch {
	case s.name == peersName:
		return v.Peers(p)
	case s.name == siblingsName:
		return v.Siblings(p)
	case s.namespace == "":
		selector.Namespaces[0] = p.Namespace
	case s.namespace == everyNamespace:
		selector.NamespaceLabels = labels.Everything()
	}
	return v.Count(algorithm.PodQuery{Selectors: []algorithm.PodSelector{selector}, SkipTerminating: true})
}

func (s podSet) appendTo(key []byte) []byte {
	key = appendText(appendText(key, s.name), s.namespace)
	if s.selector != nil {
		key = appendText(key, s.selector.String())
	}
	return key
}

func (s podSet) Equal(other ref.Val) ref.Val {
	return types.Bool(bytes.Equal(appendValue(nil, s), appendValue(nil, other)))
}

func (podSet) Type() ref.Type                    { return podSetType() }
func (s podSet) Value() any                      { return s }
func (podSet) ConvertToType(to ref.Type) ref.Val { return convertOpaque(podSetType(), to) }
func (podSet) ConvertToNative(to reflect.Type) (any, error) {
	return nil, cannotConvert(podSetType(), to)
}

func selectPodsInOwnNamespace(selector ref.Val) ref.Val {
	return selectPods(types.String(""), selector)
}
