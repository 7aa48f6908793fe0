package celrule

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/rules/digest"
)

// A run is a program prepared for one pod.
type run struct {
	*program
	pod   *algorithm.Pod
	view  *algorithm.View
	scope podScope

	values  inputValues  // the inputs that depend on a node hold the values for the last node loaded
	metrics []nodeMetric // by input

	// What the answers depend on, besides the node's class.
	key                 []byte
	counts              []*algorithm.Count // those read by countOn and requestedOn
	labels              []string           // those given to countIn and requestedIn
	readsUse, readsPods bool
	readsClock          bool

	classOf         func(*algorithm.Node) int64
	className       func(*algorithm.Node) string // unlike the number from classOf, this is stable between attempts
	loaded          int64                        // the class whose inputs are among the values, or -1
	answers         map[string]ref.Val
	buffer, lastKey []byte
	lastAnswer      ref.Val
}

// The functions below return only the errors of [algorithm.Compute]. An error in an expression is a CEL value.

func (p *program) prepare(pod *algorithm.Pod, v *algorithm.View) (*run, error) {
	scope, err := p.scopeOf(pod, v)
	if err != nil {
		return nil, err
	}
	r := &run{
		program: p, pod: pod, view: v, scope: scope,
		values: make(inputValues, len(p.inputs)), metrics: make([]nodeMetric, len(p.inputs)),
		classOf: v.Numbering(classes{program: p}), className: v.Naming(classes{program: p}),
		loaded: -1, answers: map[string]ref.Val{},
	}
	for i, in := range p.inputs {
		if in.engineCall != nil {
			args := make([]ref.Val, len(in.engineCall.args))
			for j, arg := range in.engineCall.args {
				args[j], err = arg.ofPod(v, r.scope)
				if err != nil {
					return nil, err
				}
			}
			r.values[i], r.metrics[i] = r.prepareEngineCall(in.engineCall, args)
		} else if in.ofPod != nil {
			r.values[i], err = in.ofPod.ofPod(v, r.scope)
			if err != nil {
				return nil, err
			}
		}
		if r.values[i] != nil {
			r.key = appendValue(r.key, r.values[i])
		}
	}
	return r, nil
}

// ofPod evaluates a program that reads nothing else.
func (p *program) ofPod(pod *algorithm.Pod, v *algorithm.View) (ref.Val, error) {
	whole := p.rest
	if len(p.inputs) > 0 {
		whole = p.inputs[0].ofPod
	}
	scope, err := p.scopeOf(pod, v)
	if err != nil {
		return nil, err
	}
	return whole.ofPod(v, scope)
}

// reads chooses the cheapest way in which the engine can reuse the answers.
func (r *run) reads() algorithm.Reads {
	var reads algorithm.Reads
	switch {
	case !r.readsPods:
		reads = algorithm.NodeObject(string(r.key))
	case !r.readsUse && !r.readsClock:
		return algorithm.Alike(classes{r.program, strings.Join(r.labels, labelSeparator)}, r.counts...)
	case r.labels == nil && r.counts == nil:
		reads = algorithm.NodeAndPods(string(r.key))
	default:
		return algorithm.Reads{} // any change would invalidate a key, so read every node's metrics
	}
	if r.readsClock {
		return reads.AndClock()
	}
	return reads
}

// at returns the value of the expression for a node. It evaluates it once for all the nodes with the same inputs.
func (r *run) at(n *algorithm.Node) (answer ref.Val, err error) {
	r.buffer = binary.AppendVarint(r.buffer[:0], r.classOf(n))
	r.buffer = r.appendMetrics(r.buffer, n)
	if r.lastAnswer != nil && bytes.Equal(r.buffer, r.lastKey) { // as for most neighbours, which saves a lookup
		return r.lastAnswer, nil
	}
	if answer, known := r.answers[string(r.buffer)]; known {
		r.lastKey, r.buffer, r.lastAnswer = r.buffer, r.lastKey, answer
		return answer, nil
	}
	if err := r.load(n); err != nil {
		return nil, err
	}
	if r.rest.isTrivial() {
		answer, _ = evaluate(r.rest.whole, &r.values)
	} else {
		var inputs digest.Builder
		inputs.String(string(r.key))
		inputs.String(r.className(n))
		inputs.String(string(r.appendMetrics(nil, n)))
		answer, err = r.rest.compute(r.view, new(slices.Clone(r.values)), inputs.Sum())
		if err != nil {
			return nil, err
		}
	}
	r.answers[string(r.buffer)] = answer
	return answer, nil
}

// load sets the inputs that depend on a node to their values for n.
func (r *run) load(n *algorithm.Node) (err error) {
	class := r.classOf(n)
	for i, in := range r.inputs {
		switch {
		case r.metrics[i].read != nil:
			r.values[i] = r.metrics[i].valueAt(n)
		case in.ofNode == nil || class == r.loaded:
		case in.ofNode.isTrivial():
			r.values[i], _ = evaluate(in.ofNode.whole, r.nodeScope(n.Node))
		default:
			var name digest.Builder
			name.String(r.className(n))
			r.values[i], err = in.ofNode.compute(r.view, r.nodeScope(n.Node), name.Sum())
			if err != nil {
				r.loaded = -1
				return err
			}
		}
	}
	r.loaded = class
	return nil
}

// inputValues gives the variables @0, @1 and so on to the rest of a program.
type inputValues []ref.Val

func (*inputValues) Parent() cel.Activation { return nil }

func (values *inputValues) ResolveName(name string) (any, bool) {
	i, err := strconv.Atoi(strings.TrimPrefix(name, "@"))
	if err != nil {
		return nil, false
	}
	return (*values)[i], true
}

// describe lists those inputs that are plain values: "peers.count() is 3".
func (r *run) describe(n *algorithm.Node) string {
	if r.load(n) != nil {
		return ""
	}
	var facts []string
	for i, in := range r.inputs {
		var fact string
		switch value := r.values[i].(type) {
		case types.Bool, types.Int, types.Double:
			fact = fmt.Sprint(in.text, " is ", value)
		case types.Duration:
			fact = fmt.Sprint(in.text, " is ", value.Duration)
		case types.String:
			fact = fmt.Sprintf("%s is %.80q", in.text, value)
		}
		if fact != "" && in.text != "" && !slices.Contains(facts, fact) {
			facts = append(facts, fact)
		}
	}
	return strings.Join(facts, ", ")
}

func (p *program) nodeScope(node *v1.Node) nodeScope {
	return nodeScope{p.schema.valueOf(reflect.ValueOf(node))}
}

// classes is a topology that groups nodes into classes. Nodes are in one class if their Node objects give the program
// the same inputs, and they have the same values for some labels. A node for which an input is slow to evaluate is in
// a class by itself.
type classes struct {
	program *program
	labels  string
}

// labelSeparator cannot occur in the key of a label.
const labelSeparator = "\x00"

func (c classes) Domain(node *v1.Node) (string, bool) {
	var name []byte
	for _, in := range c.program.inputs {
		if in.ofNode == nil {
			continue
		}
		value, ok := in.ofNode.evalIfSmall(c.program.nodeScope(node))
		if !ok {
			return fmt.Sprintf("alone %x", digest.Of(node)), true
		}
		name = appendValue(name, value)
	}
	for label := range strings.SplitSeq(c.labels, labelSeparator) {
		value, ok := node.Labels[label]
		name = strconv.AppendBool(appendText(name, value), ok)
	}
	return string(name), true
}
