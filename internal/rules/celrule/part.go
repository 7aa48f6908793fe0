package celrule

import (
	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/rules/digest"
)

// A part can be evaluated by itself. Most are trivial, and have just the one program.
type part struct {
	whole cel.Program
	// An evaluation cannot be paused. So a part that may be slow is first tried with
	// a program that gives up early: small at smallCost, and quick at quickCost.
	small, quick cel.Program
}

const (
	// trivialCost is the most that a part without loops can be estimated at, and still be run without counting its cost.
	trivialCost = 100
	// smallCost is what a part can take for each node, when they are sorted into classes under the cluster's lock.
	smallCost = 300
	// evaluationSteps is what an evaluation takes besides its cost.
	evaluationSteps = 30
	quickCost       = engine.QuickSteps - evaluationSteps
)

func (p *part) isTrivial() bool { return p.small == nil }

// evaluate returns an error as a value, which && and || may yet have no use for.
func evaluate(program cel.Program, scope cel.Activation) (value ref.Val, cost int64) {
	value, details, err := program.Eval(scope)
	if err != nil {
		value = types.LabelErrNode(1, types.WrapErr(err)) // or whoever next used it would write the label
	}
	if actual := details.ActualCost(); actual != nil {
		cost = int64(*actual)
	}
	return value, cost
}

// evalIfSmall returns false if the part costs more than smallCost.
func (p *part) evalIfSmall(scope cel.Activation) (ref.Val, bool) {
	if p.isTrivial() {
		value, _ := evaluate(p.whole, scope)
		return value, true
	}
	value, cost := evaluate(p.small, scope)
	return value, cost <= smallCost
}

type evaluationKey struct {
	part  *part
	scope digest.Sum
}

// compute has the engine bound the evaluation, and keep its result. The digest must
// stand for all that the part reads from the scope, and the scope must not change.
func (p *part) compute(v *algorithm.View, scope cel.Activation, of digest.Sum) (ref.Val, error) {
	return algorithm.Compute(v, evaluationKey{p, of}, func(steps *algorithm.Steps) ref.Val {
		value, cost := evaluate(p.quick, scope)
		if steps.Take(evaluationSteps+cost) && cost > quickCost {
			value, cost = evaluate(p.whole, scope)
			steps.Take(cost)
		}
		return value
	})
}

// ofPod evaluates a part that reads only the pod.
func (p *part) ofPod(v *algorithm.View, scope podScope) (ref.Val, error) {
	if value, ok := p.evalIfSmall(scope); ok {
		return value, nil
	}
	var pod digest.Builder
	pod.String(string(appendValue(nil, scope.pod)))
	return p.compute(v, scope, pod.Sum())
}
