package devices

import (
	"context"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/utils/lru"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/digest"
)

// Real devices have attributes, such as a serial number, that no two share. So for
// nodes to share a search, their devices are compared by what the selectors make of them.

// A selection is what one request's selectors make of a slice's devices. Nil selects them all.
type selection struct {
	matches []match // by device
	// steps are those of the evaluations that were slow, which the allocator will take again.
	steps int64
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
		key.Int(s.steps)
		key.String(string(s.matches))
	}
}

type match = byte

const (
	unselected match = iota
	selected
	faulty // a selector failed on the device, which the allocator will report if it gets there
)

const (
	// evaluationSteps is what it takes to evaluate any selector, and quickCost is the most that a usual one adds.
	evaluationSteps, quickCost = 30, 1000
)

// compiled keeps device selectors. It is safe for concurrent use.
type compiled struct {
	// whole is what the allocator uses. An evaluation cannot be paused, so each is first
	// tried with a program from quick, which gives up at quickCost.
	whole *cel.Cache
	quick *lru.Cache
}

func celFeatures() cel.Features { return cel.Features{EnableConsumableCapacity: true} }

func newCompiled() *compiled {
	const size = 256
	return &compiled{cel.NewCache(size, celFeatures()), lru.New(size)}
}

func (c *compiled) quickProgram(expression string) cel.CompilationResult {
	if program, ok := c.quick.Get(expression); ok {
		return program.(cel.CompilationResult)
	}
	program := cel.GetCompiler(celFeatures()).CompileCELExpression(expression, cel.Options{CostLimit: new(uint64(quickCost)), DisableCostEstimation: true})
	c.quick.Add(expression, program)
	return program
}

// selectors are those of one request, after those of its class.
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
func (c *compiled) selectionOf(v *algorithm.View, by selectors, s *slice) (*selection, error) {
	if by.expressions == nil {
		return nil, nil
	}
	return algorithm.Compute(v, selectionKey{by.digest, s.selectable}, func(steps *algorithm.Steps) *selection {
		out := &selection{matches: make([]match, len(s.Spec.Devices))}
		for i, d := range s.Spec.Devices {
			device := cel.Device{Driver: s.Spec.Driver, AllowMultipleAllocations: d.AllowMultipleAllocations, Attributes: d.Attributes, Capacity: d.Capacity}
			out.matches[i] = selected
			for j := 0; j < len(by.expressions) && out.matches[i] == selected; j++ {
				if !steps.Take(evaluationSteps) {
					return nil
				}
				m, slowSteps := c.evaluate(by.expressions[j], device, steps)
				out.matches[i] = m
				out.steps += slowSteps
			}
		}
		return out
	})
}

func (c *compiled) evaluate(expression string, device cel.Device, steps *algorithm.Steps) (_ match, slowSteps int64) {
	m, cost := evaluate(c.quickProgram(expression), device)
	if cost > quickCost {
		if !steps.Take(algorithm.QuickSteps) { // so that what follows is never under the lock
			return faulty, 0
		}
		m, cost = evaluate(c.whole.GetOrCompile(expression), device)
		slowSteps = algorithm.QuickSteps + cost
	}
	steps.Take(cost)
	return m, slowSteps
}

func evaluate(program cel.CompilationResult, device cel.Device) (m match, cost int64) {
	if program.Error != nil {
		return faulty, 0
	}
	matches, details, err := program.DeviceMatches(context.Background(), device)
	if actual := details.ActualCost(); actual != nil {
		cost = int64(*actual)
	}
	switch {
	case err != nil:
		return faulty, cost
	case matches:
		return selected, cost
	}
	return unselected, cost
}
