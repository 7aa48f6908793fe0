package policy

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Check returns the faults in the Policy's own structure and values. It does not check that the rules it names exist.
func (p *Policy) Check() Faults {
	c := checker{policy: p, faults: slices.Clone(p.source.Faults)}
	if p.Kind != "" && p.Kind != "Policy" {
		c.add(field.NewPath("kind"), fmt.Sprintf("this is a %q", p.Kind), `give a file whose kind is "Policy"`)
	}
	if v := p.APIVersion; v != "" && v != "v1" && v != "kubescheduler.config.k8s.io/v1" {
		c.add(field.NewPath("apiVersion"), fmt.Sprintf("%q is not a version of Policy", v), `write "v1"`)
	}
	c.inRange(field.NewPath("hardPodAffinitySymmetricWeight"), int64(p.HardPodAffinitySymmetricWeight), 0, 100)
	c.predicates()
	c.priorities()
	c.extenders()
	return c.faults
}

type checker struct {
	policy *Policy
	faults Faults
}

func (c *checker) add(path *field.Path, cause, fix string) {
	c.faults = append(c.faults, c.policy.FaultAt(path, cause, fix))
}

func (c *checker) inRange(path *field.Path, value, lo, hi int64) {
	if value < lo || value > hi {
		c.add(path, fmt.Sprintf("%d is out of range", value), fmt.Sprintf("use %d to %d", lo, hi))
	}
}

func (c *checker) weight(path *field.Path, weight int64) {
	switch {
	case weight == 0:
		c.add(path, "the weight is missing or 0, so the rule would count for nothing", "use 1 or more, or remove the entry")
	case weight < 0:
		c.add(path, fmt.Sprintf("%d would reward the worst nodes", weight), "use 1 or more, or remove the entry")
	default:
		c.inRange(path, weight, 1, MaxWeight)
	}
}

func (c *checker) predicates() {
	demanded := map[string]bool{}
	for i, entry := range c.policy.Predicates {
		path := field.NewPath("predicates").Index(i)
		if after := entry.RelaxAfter; after != nil && after.Duration <= 0 {
			cause := fmt.Sprintf("after %v the rule would never hold", after.Duration)
			c.add(path.Child("relaxAfter"), cause, "give a longer time, or make it a priority")
		}
		if entry.Mode != "" && entry.Mode != Enforce && entry.Mode != Audit {
			c.add(path.Child("mode"), fmt.Sprintf("there is no mode %.40q", entry.Mode), fmt.Sprintf("write %q or %q", Audit, Enforce))
		}
		if entry.Argument == nil {
			continue
		}
		path = path.Child("argument")
		forPredicates, forPriorities := entry.Argument.keys()
		c.checkOneMember(path, entry.Name, entry.Argument, forPredicates, forPriorities, "priorities")
		if a := entry.Argument.LabelsPresence; a != nil {
			for j, label := range a.Labels {
				c.checkPresence(path.Child("labelsPresence", "labels").Index(j), demanded, label, a.Presence)
			}
		}
	}
}

func (c *checker) priorities() {
	preferred := map[string]bool{}
	for i, entry := range c.policy.Priorities {
		path := field.NewPath("priorities").Index(i)
		c.weight(path.Child("weight"), entry.Weight)
		if entry.Argument == nil {
			continue
		}
		path = path.Child("argument")
		forPredicates, forPriorities := entry.Argument.keys()
		c.checkOneMember(path, entry.Name, entry.Argument, forPriorities, forPredicates, "predicates")
		if a := entry.Argument.LabelPreference; a != nil {
			c.checkPresence(path.Child("labelPreference", "label"), preferred, a.Label, a.Presence)
		}
		if a := entry.Argument.CapacityRatio; a != nil {
			c.ratio(path.Child("requestedToCapacityRatioArguments"), a)
		}
	}
}

// keys returns the JSON keys of the built-in members that are set: those that only predicates can have, and those
// that only priorities can.
func (a *Argument) keys() (forPredicates, forPriorities []string) {
	add := func(keys *[]string, key string, set bool) {
		if set {
			*keys = append(*keys, key)
		}
	}
	add(&forPredicates, "serviceAffinity", a.ServiceAffinity != nil)
	add(&forPredicates, "labelsPresence", a.LabelsPresence != nil)
	add(&forPriorities, "serviceAntiAffinity", a.ServiceAntiAffinity != nil)
	add(&forPriorities, "labelPreference", a.LabelPreference != nil)
	add(&forPriorities, "requestedToCapacityRatioArguments", a.CapacityRatio != nil)
	return forPredicates, forPriorities
}

// checkOneMember checks that an argument has exactly one member, and none that belongs in the other list.
func (c *checker) checkOneMember(path *field.Path, name string, a *Argument, usable, misplaced []string, otherList string) {
	usable = append(usable, slices.Sorted(maps.Keys(a.Registered))...)
	if a.CEL != nil {
		usable = append(usable, "cel")
	}
	switch {
	case len(misplaced) > 0:
		cause := fmt.Sprintf("%q has a %s argument, which is for %s", name, misplaced[0], otherList)
		c.add(path, cause, "move the entry there, or change its argument")
	case len(usable) == 0:
		c.add(path, fmt.Sprintf("the argument of %q is empty", name), "say which kind of rule it is, or remove the argument")
	case len(usable) > 1:
		c.add(path, fmt.Sprintf("the argument of %q has %q at once", name, usable), "give each an entry of its own")
	}
}

// checkPresence checks that no earlier entry wants the opposite of a label, and records this entry in seen.
func (c *checker) checkPresence(path *field.Path, seen map[string]bool, label string, presence bool) {
	if earlier, ok := seen[label]; ok && earlier != presence {
		c.add(path, fmt.Sprintf("the label %q is wanted both present and absent", label), "remove one of the two")
	}
	seen[label] = presence
}

func (c *checker) ratio(path *field.Path, ratio *CapacityRatio) {
	if len(ratio.Shape) == 0 {
		c.add(path.Child("shape"), "the shape has no points", `add one, such as {"utilization": 100, "score": 10}`)
	}
	for i, point := range ratio.Shape {
		at := path.Child("shape").Index(i)
		c.inRange(at.Child("utilization"), int64(point.Utilization), 0, 100)
		c.inRange(at.Child("score"), int64(point.Score), 0, MaxShapeScore)
		if i > 0 && point.Utilization <= ratio.Shape[i-1].Utilization {
			cause := fmt.Sprintf("%d follows %d", point.Utilization, ratio.Shape[i-1].Utilization)
			c.add(at.Child("utilization"), cause, "list the points by rising utilization")
		}
	}
	for i, resource := range ratio.Resources {
		if resource.Weight != 0 {
			c.weight(path.Child("resources").Index(i).Child("weight"), int64(resource.Weight))
		}
	}
}

func (c *checker) extenders() {
	hasBinder := false
	managed := map[string]bool{}
	for i, e := range c.policy.Extenders {
		path := field.NewPath("extenders").Index(i)
		if e.PrioritizeVerb != "" {
			c.weight(path.Child("weight"), e.Weight)
		}
		if e.BindVerb != "" && hasBinder {
			c.add(path.Child("bindVerb"), "an earlier extender already binds", "keep only one bindVerb")
		}
		hasBinder = hasBinder || e.BindVerb != ""
		if tls := e.TLSConfig; tls != nil && tls.Insecure && (tls.CAFile != "" || len(tls.CAData) > 0) {
			c.add(path.Child("tlsConfig", "insecure"), "the CA would never be used", "remove either insecure or the CA")
		}
		for j, resource := range e.ManagedResources {
			at := path.Child("managedResources").Index(j).Child("name")
			switch {
			case !isExtendedResource(resource.Name):
				c.add(at, fmt.Sprintf("%q is not an extended resource", resource.Name), `use a name such as "example.com/gpu"`)
			case managed[resource.Name]:
				c.add(at, fmt.Sprintf("%q is managed twice", resource.Name), "list it once, under one extender")
			}
			managed[resource.Name] = true
		}
	}
}

func isExtendedResource(name string) bool {
	return strings.Contains(name, "/") && !strings.Contains(name, "kubernetes.io/") &&
		!strings.HasPrefix(name, "requests.") && len(validation.IsQualifiedName(name)) == 0
}
