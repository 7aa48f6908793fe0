package engine

import (
	"bytes"
	"cmp"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

// A Service is what a cluster remembers of a Service that has a selector.
type Service struct {
	Name     string
	Selector labels.Set
}

type service struct {
	Service
	pods         PodSelector
	selectorKeys []selectorKey
}

// Services returns the Services that select p, sorted by name.
func (v *View) Services(p *Pod) []Service {
	var out []Service
	for s := range v.cluster.serviceIndex.near(p.Namespace, p.Labels) {
		if v.Matches(s.pods, p) {
			out = append(out, s.Service)
		}
	}
	slices.SortFunc(out, func(a, b Service) int { return cmp.Compare(a.Name, b.Name) })
	return out
}

// setService records a Service's selector. Having none is the same as not existing.
func (c *Cluster) setService(obj metav1.Object, selector labels.Set) bool {
	key := types.NamespacedName{Namespace: obj.GetNamespace(), Name: obj.GetName()}
	old := c.services[key]
	var before labels.Set
	if old != nil {
		before = old.Selector
	}
	if maps.Equal(before, selector) {
		return false
	}
	c.onRollback(func() { c.setService(obj, before) })
	if old != nil {
		c.serviceIndex.remove(old, old.selectorKeys)
		delete(c.services, key)
	}
	if len(selector) > 0 {
		s := &service{
			Service: Service{Name: key.Name, Selector: selector},
			pods:    PodSelector{Namespaces: []string{key.Namespace}, Labels: labels.SelectorFromValidatedSet(selector)},
		}
		s.selectorKeys = c.serviceIndex.add(s, c.groups, s.pods)
		c.services[key] = s
	}
	return true
}

type controllerKey struct {
	kind            Kind
	namespace, name string
}

// ControllerSelector returns the selector of the ReplicationController,
// ReplicaSet or StatefulSet that controls p, or nil.
func (v *View) ControllerSelector(p *Pod) labels.Selector {
	owner := metav1.GetControllerOfNoCopy(p)
	if owner == nil {
		return nil
	}
	kind, apiVersion := Kind(owner.Kind), "apps/v1"
	if kind == replicationControllers {
		apiVersion = "v1"
	}
	if owner.APIVersion != apiVersion {
		return nil // another group's kind of the same name
	}
	return v.cluster.controllers[controllerKey{kind, p.Namespace, owner.Name}]
}

// setController records a controller's selector. One that is missing or does
// not parse is the same as there being no controller.
func (c *Cluster) setController(kind Kind, obj metav1.Object, spec *metav1.LabelSelector) bool {
	key := controllerKey{kind, obj.GetNamespace(), obj.GetName()}
	old := c.controllers[key]
	selector, err := metav1.LabelSelectorAsSelector(spec)
	if err != nil || spec == nil {
		selector = nil
	}
	c.storeController(key, selector)
	c.onRollback(func() { c.storeController(key, old) })
	return !bytes.Equal(appendSelector(nil, old), appendSelector(nil, selector))
}

func (c *Cluster) storeController(key controllerKey, selector labels.Selector) {
	if selector == nil {
		delete(c.controllers, key)
	} else {
		c.controllers[key] = selector
	}
}
