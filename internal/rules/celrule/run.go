package celrule

import (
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

	values inputValues // those of the node are the last node's
	gauges []gauge     // by input

	// What the answers depend on, besides the node's class.
	key                 []byte
	counts              []*algorithm.Count // read on the node
	labels              []string           // whose domains are counted in
	readsUse, readsPods bool

	classOf   func(*algorithm.Node) int64
	className func(*algorithm.Node) string // which, unlike the number, means the same in a later attempt
	loaded    int64                        // the class whose inputs are among the values, or -1
	answers   map[string]ref.Val
	buffer    []byte
}

// The errors of this file's functions are those of [algorithm.Compute]. An expression's own are values.

func (p *program) prepare(pod *algorithm.Pod, v *algorithm.View) (_ *run, err error) {
	r := &run{
		program: p, pod: pod, view: v, scope: p.schema.scopeOf(pod),
		values: make(inputValues, len(p.inputs)), gauges: make([]gauge, len(p.inputs)),
		classOf: v.Numbering(classes{program: p}), className: v.Naming(classes{program: p}), loaded: -1, answers: map[string]ref.Val{},
	}
	for i, in := range p.inputs {
		if in.figure != nil {
			args := make([]ref.Val, len(in.figure.args))
			for j, arg := range in.figure.args {
				if args[j], err = arg.ofPod(v, r.scope); err != nil {
					return nil, err
				}
			}
			r.values[i], r.gauges[i] = r.prepareFigure(in.figure, args)
		} else if in.ofPod != nil {
			if r.values[i], err = in.ofPod.ofPod(v, r.scope); err != nil {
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
	return whole.ofPod(v, p.schema.scopeOf(pod))
}

// reads chooses the cheapest way in which the engine can reuse the answers.
func (r *run) reads() algorithm.Reads {
	switch {
	case !r.readsPods:
		return algorithm.NodeObject(string(r.key))
	case !r.readsUse:
		return algorithm.Alike(classes{r.program, strings.Join(r.labels, labelSeparator)}, r.counts...)
	case r.labels == nil && r.counts == nil:
		return algorithm.NodeAndPods(string(r.key))
	}
	return algorithm.Reads{} // no key would last, so each node's gauges are read
}

// at evaluates the expression once for all the nodes that it cannot tell apart.
func (r *run) at(n *algorithm.Node) (answer ref.Val, err error) {
	r.buffer = r.appendReadings(binary.AppendVarint(r.buffer[:0], r.classOf(n)), n)
	if answer, known := r.answers[string(r.buffer)]; known {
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
		inputs.String(string(r.appendReadings(nil, n)))
		if answer, err = r.rest.compute(r.view, new(slices.Clone(r.values)), inputs.Sum()); err != nil {
			return nil, err
		}
	}
	r.answers[string(r.buffer)] = answer
	return answer, nil
}

func (r *run) load(n *algorithm.Node) (err error) {
	class := r.classOf(n)
	for i, in := range r.inputs {
		switch {
		case r.gauges[i].read != nil:
			r.values[i] = r.gauges[i].valueAt(n)
		case in.ofNode == nil || class == r.loaded:
		case in.ofNode.isTrivial():
			r.values[i], _ = evaluate(in.ofNode.whole, r.nodeScope(n.Node))
		default:
			var name digest.Builder
			name.String(r.className(n))
			if r.values[i], err = in.ofNode.compute(r.view, r.nodeScope(n.Node), name.Sum()); err != nil {
				r.loaded = -1
				return err
			}
		}
	}
	r.loaded = class
	return nil
}

// inputValues are the scope of a program's rest.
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

// classes is the topology in which nodes share a domain if they agree on the inputs
// that a program takes from their objects, and on some labels. A node for which one of
// those is slow to work out has a domain to itself.
type classes struct {
	program *program
	labels  string
}

// labelSeparator is in no label's key.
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
