package celrule

import (
	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/rules/digest"
)

// A subexpr is a subexpression that can be evaluated by itself. Most are trivial, and have only the program whole.
type subexpr struct {
	whole cel.Program
	// An evaluation cannot be paused. So a subexpr that may be slow is first tried with
	// a program that gives up early: small at smallCost, and quick at quickCost.
	small, quick cel.Program
}

const (
	// trivialCost is the most that a subexpr without loops can be estimated at, and still be run without counting its cost.
	trivialCost = 100
	// smallCost is the most that a subexpr may cost for each node while nodes are sorted into classes, which happens
	// under the cluster's lock.
	smallCost = 300
	// evaluationSteps is the fixed number of steps that an evaluation takes, besides its cost.
	evaluationSteps = 30
	quickCost       = engine.QuickSteps - evaluationSteps
)

func (p *subexpr) isTrivial() bool { return p.small == nil }

// evaluate runs a program. It returns an error as a CEL value, since && and || can still ignore it.
func evaluate(program cel.Program, scope cel.Activation) (value ref.Val, cost int64) {
	value, details, err := program.Eval(scope)
	if err != nil {
		value = types.LabelErrNode(1, types.WrapErr(err)) // label it now, or CEL would modify the shared value later
	}
	if actual := details.ActualCost(); actual != nil {
		cost = int64(*actual)
	}
	return value, cost
}

// evalIfSmall returns false if the subexpr costs more than smallCost.
func (p *subexpr) evalIfSmall(scope cel.Activation) (ref.Val, bool) {
	if p.isTrivial() {
		value, _ := evaluate(p.whole, scope)
		return value, true
	}
	value, cost := evaluate(p.small, scope)
	return value, cost <= smallCost
}

type evaluationKey struct {
	subexpr *subexpr
	scope   digest.Sum
}

// compute evaluates the subexpr through [algorithm.Compute], which limits the work and caches the result. The digest
// must cover everything that the subexpr reads from the scope, and the scope must not change.
func (p *subexpr) compute(v *algorithm.View, scope cel.Activation, of digest.Sum) (ref.Val, error) {
	return algorithm.Compute(v, evaluationKey{p, of}, func(steps *algorithm.Steps) ref.Val {
		value, cost := evaluate(p.quick, scope)
		if steps.Take(evaluationSteps+cost) && cost > quickCost {
			value, cost = evaluate(p.whole, scope)
			steps.Take(cost)
		}
		return value
	})
}

// ofPod evaluates a subexpr that reads only the pod.
func (p *subexpr) ofPod(v *algorithm.View, scope podScope) (ref.Val, error) {
	if value, ok := p.evalIfSmall(scope); ok {
		return value, nil
	}
	var pod digest.Builder
	pod.String(string(appendValue(nil, scope.pod)))
	if scope.namespace != nil {
		pod.String(string(appendValue(nil, scope.namespace)))
	}
	return p.compute(v, scope, pod.Sum())
}
