package celrule

import (
	"context"
	"fmt"
	"slices"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/rules/load"
)

// A rule is what a [Predicate] and a [Priority] have in common.
type rule struct {
	Source
	expression, when *program // when may be nil
}

func (c *Compiler) rule(source Source, wanted string, kinds ...types.Kind) (rule, []Fault) {
	expression := compilation{Compiler: c, env: c.whole, key: expressionKey, text: source.Expression}
	when := compilation{Compiler: c, env: c.podOnly, key: whenKey, text: source.When}
	r := rule{Source: source, expression: expression.compile(wanted, kinds...)}
	if source.When != "" {
		r.when = when.compile(aBool, types.BoolKind)
	}
	return r, slices.Concat(expression.faults, when.faults)
}

// Watches implements [algorithm.Watcher].
func (r rule) Watches() (kinds []algorithm.Kind) {
	if r.expression.readsNamespace || r.when != nil && r.when.readsNamespace {
		kinds = append(kinds, algorithm.Namespaces)
	}
	if slices.ContainsFunc(r.expression.inputs, func(in input) bool { return in.engineCall != nil && in.engineCall.name == usageName }) {
		kinds = append(kinds, load.Kinds()...)
	}
	return kinds
}

const (
	aBool  = "true or false"
	aScore = "a number from 0 to 100"
)

// prepare returns nil if the rule does not apply to the pod. The fault is an error in evaluating the rule's when, and
// err is an error of the engine.
func (r rule) prepare(p *algorithm.Pod, v *algorithm.View) (_ *run, fault, err error) {
	if r.when != nil {
		value, err := r.when.ofPod(p, v)
		if err != nil {
			return nil, nil, err
		}
		applies, fault := asBool(value)
		if fault != nil {
			return nil, fmt.Errorf("when: %w", fault), nil
		}
		if !applies {
			return nil, nil, nil
		}
	}
	run, err := r.expression.prepare(p, v)
	return run, nil, err
}

// A Predicate passes the nodes for which its expression is true. An error refuses the node.
type Predicate struct{ rule }

// Predicate compiles a predicate. The rule is usable only if there are no faults.
func (c *Compiler) Predicate(source Source) (Predicate, []Fault) {
	r, faults := c.rule(source, aBool, types.BoolKind)
	return Predicate{r}, faults
}

// failed is the verdict for a node on which the expression gave an error.
const failed = algorithm.Refused + 1

// Filter implements [algorithm.Predicate].
func (r Predicate) Filter(_ context.Context, p *algorithm.Pod, v *algorithm.View) (algorithm.Filter, error) {
	run, fault, err := r.prepare(p, v)
	if fault != nil {
		v.Warn(fault)
		reason := algorithm.Reason{Text: fmt.Sprintf("%s failed: %.200v", r.Name, fault), Unresolvable: true, IsError: true}
		return algorithm.Filter{Everywhere: &reason}, nil
	}
	if run == nil {
		return algorithm.Filter{}, err
	}
	return algorithm.Filter{
		Check: func(n *algorithm.Node) algorithm.Verdict {
			value, err := run.at(n)
			if err != nil {
				v.Fail(err)
				return algorithm.Refused
			}
			fits, fault := asBool(value)
			if fault != nil {
				v.Warn(fault)
				return failed
			}
			return algorithm.FitsIf(fits)
		},
		Why: func(n *algorithm.Node, verdict algorithm.Verdict) []algorithm.Reason {
			if verdict == failed {
				value, _ := run.at(n) // cached by Check
				_, err := asBool(value)
				return []algorithm.Reason{{Text: "node(s) caused an error in " + r.Name, Detail: err.Error(), Unresolvable: true, IsError: true}}
			}
			return []algorithm.Reason{{Text: r.Message, Detail: run.describe(n), Unresolvable: !run.readsPods}}
		},
		Reads: run.reads(),
	}, nil
}

// A Priority gives each node the value of its expression. An error gives 0.
type Priority struct{ rule }

// Priority compiles a priority. The rule is usable only if there are no faults.
func (c *Compiler) Priority(source Source) (Priority, []Fault) {
	r, faults := c.rule(source, aScore, types.IntKind, types.UintKind, types.DoubleKind)
	return Priority{r}, faults
}

// Scorer implements [algorithm.Priority].
func (r Priority) Scorer(_ context.Context, p *algorithm.Pod, v *algorithm.View, _ algorithm.NodeSet) (algorithm.Scorer, error) {
	run, fault, err := r.prepare(p, v)
	if fault != nil {
		return failing(v, fault), nil
	}
	if run == nil {
		return algorithm.Scorer{}, err
	}
	return algorithm.Scorer{Reads: run.reads(), Score: func(n *algorithm.Node) int64 {
		value, err := run.at(n)
		if err != nil {
			v.Fail(err)
			return 0
		}
		score, fault := asScore(value)
		if fault != nil {
			v.Warn(fault)
		}
		return score
	}}, nil
}

func asBool(value ref.Val) (bool, error) {
	if b, ok := value.(types.Bool); ok {
		return bool(b), nil
	}
	return false, resultError(value, aBool)
}

func asScore(value ref.Val) (int64, error) {
	score := -1.0
	switch number := value.(type) {
	case types.Int:
		score = float64(number)
	case types.Uint:
		score = float64(number)
	case types.Double:
		score = float64(number)
	}
	if score >= 0 && score <= algorithm.MaxScore {
		return int64(score), nil
	}
	return 0, resultError(value, aScore)
}

func resultError(value ref.Val, wanted string) error {
	if err, ok := value.(*types.Err); ok {
		return err
	}
	return fmt.Errorf("the result is %.40s, not %s", fmt.Sprint(value), wanted)
}

// failing returns a scorer that gives every node 0, and warns of the error.
func failing(v *algorithm.View, err error) algorithm.Scorer {
	v.Warn(err)
	return algorithm.Scorer{Reads: algorithm.PerDomain(), Score: func(*algorithm.Node) int64 {
		v.Warn(err) // again, for an explanation
		return 0
	}}
}
