package devices

import (
	"context"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/cel"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/rules/digest"
)

// Real devices have attributes, such as a serial number, that no two share. So for
// nodes to share a search, their devices are compared by whether the selectors match them.

// A selection records which of a slice's devices match one request's selectors. A nil selection matches them all.
type selection struct {
	matches []match // by device
	steps   int64   // the cost of the evaluations, which the allocator may repeat
}

func (s *selection) of(device int) match {
	if s == nil {
		return selected
	}
	return s.matches[device]
}

func (s *selection) addTo(key *digest.Builder) {
	key.Bool(s != nil)
	if s != nil {
		key.String(string(s.matches))
	}
}

type match = byte

const (
	unselected match = iota
	selected
	selectorFailed // a selector failed on the device, which the allocator will report if it gets there
)

const (
	// evaluationSteps is the fixed cost of evaluating a selector. usualCost is the most that an ordinary selector adds to
	// it.
	evaluationSteps, usualCost = 30, 1000
	// Compiling a selector takes compileSteps, and characterSteps for each of its characters.
	compileSteps, characterSteps = 2000, 4
)

func celFeatures() cel.Features { return cel.Features{EnableConsumableCapacity: true} }

// A selector is a compiled expression. An evaluation cannot be paused, so the capped program is tried first. It stops
// at usualCost, and only then is the whole program run.
type selector struct{ capped, whole cel.CompilationResult }

type selectorKey string

// compile compiles a selector, and also puts it in the cache that the allocator uses.
func compile(v *algorithm.View, cache *cel.Cache, expression string) (*selector, error) {
	return algorithm.Compute(v, selectorKey(expression), func(steps *algorithm.Steps) *selector {
		if !steps.Take(compileSteps + characterSteps*int64(len(expression))) {
			return nil
		}
		options := cel.Options{CostLimit: new(uint64(usualCost)), DisableCostEstimation: true}
		return &selector{cel.GetCompiler(celFeatures()).CompileCELExpression(expression, options), cache.GetOrCompile(expression)}
	})
}

// selectors holds the selectors of a request's class, followed by the request's own.
type selectors struct {
	expressions []string
	digest      digest.Sum
}

func newSelectors(lists ...[]resourcev1.DeviceSelector) (s selectors) {
	var b digest.Builder
	for _, list := range lists {
		for _, selector := range list {
			expression := "" // for a kind of selector that is not known, on which the allocator fails too
			if selector.CEL != nil {
				expression = selector.CEL.Expression
			}
			s.expressions = append(s.expressions, expression)
			b.String(expression)
		}
	}
	s.digest = b.Sum()
	return s
}

type selectionKey struct{ selectors, devices digest.Sum }

// selectionOf returns nil if there are no selectors, so that every device is selected.
func selectionOf(v *algorithm.View, cache *cel.Cache, by selectors, s *slice) (_ *selection, err error) {
	if by.expressions == nil {
		return nil, nil
	}
	chain := make([]*selector, len(by.expressions))
	for i, expression := range by.expressions {
		chain[i], err = compile(v, cache, expression)
		if err != nil {
			return nil, err
		}
	}
	return algorithm.Compute(v, selectionKey{by.digest, s.selectable}, func(steps *algorithm.Steps) *selection {
		out := &selection{matches: make([]match, len(s.Spec.Devices))}
		take := func(n int64) bool {
			out.steps += n
			return steps.Take(n)
		}
		for i, d := range s.Spec.Devices {
			device := cel.Device{
				Driver: s.Spec.Driver, AllowMultipleAllocations: d.AllowMultipleAllocations, Attributes: d.Attributes, Capacity: d.Capacity,
			}
			for _, selector := range chain {
				if !take(evaluationSteps) {
					return nil
				}
				out.matches[i] = selector.match(device, take)
				if out.matches[i] != selected {
					break
				}
			}
		}
		return out
	})
}

func (s *selector) match(device cel.Device, take func(steps int64) bool) match {
	m, cost := evaluate(s.capped, device)
	if cost > usualCost && take(engine.QuickSteps) { // taking this many steps succeeds only outside the cluster's lock
		m, cost = evaluate(s.whole, device)
	}
	take(cost)
	return m
}

func evaluate(program cel.CompilationResult, device cel.Device) (m match, cost int64) {
	if program.Error != nil {
		return selectorFailed, 0
	}
	matches, details, err := program.DeviceMatches(context.Background(), device)
	if actual := details.ActualCost(); actual != nil {
		cost = int64(*actual)
	}
	switch {
	case err != nil:
		return selectorFailed, cost
	case matches:
		return selected, cost
	}
	return unselected, cost
}
