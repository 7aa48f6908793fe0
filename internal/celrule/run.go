package celrule

import (
	"encoding/binary"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
)

// A run is a program prepared for one pod.
type run struct {
	*program
	pod   *algorithm.Pod
	view  *algorithm.View
	scope podScope

	values []ref.Val // by input; those of the node are the last node's
	gauges []gauge   // by input

	// What the answers depend on, besides the node's class.
	key                 []byte
	counts              []*algorithm.Count // read on the node
	labels              []string           // whose domains are counted in
	readsUse, readsPods bool

	classOf func(*algorithm.Node) int64
	loaded  int64 // the class whose inputs are among the values, or -1
	answers map[string]ref.Val
	buffer  []byte
	spent   time.Duration // on evaluating
}

func (p *program) prepare(pod *algorithm.Pod, v *algorithm.View) *run {
	r := &run{
		program: p, pod: pod, view: v, scope: p.schema.scopeOf(pod),
		values: make([]ref.Val, len(p.inputs)), gauges: make([]gauge, len(p.inputs)),
		classOf: v.Numbering(classes{program: p}), loaded: -1, answers: map[string]ref.Val{},
	}
	for i, in := range p.inputs {
		if in.figure != nil {
			r.values[i], r.gauges[i] = r.prepareFigure(in.figure)
		} else if in.ofPod.Program != nil {
			r.values[i] = in.ofPod.eval(r.scope)
		}
		if r.values[i] != nil {
			r.key = appendValue(r.key, r.values[i])
		}
	}
	return r
}

// ofPod evaluates a program that reads nothing else.
func (p *program) ofPod(pod *algorithm.Pod) ref.Val {
	if len(p.inputs) == 0 {
		return p.rest.eval(cel.NoVars())
	}
	return p.inputs[0].ofPod.eval(p.schema.scopeOf(pod)) // which is the whole of it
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

// maxTime bounds one rule's time over all the nodes, since [maxCost] is for each.
const maxTime = 5 * time.Second

// at evaluates the expression once for all the nodes that it cannot tell apart.
func (r *run) at(n *algorithm.Node) ref.Val {
	r.buffer = r.appendReadings(binary.AppendVarint(r.buffer[:0], r.classOf(n)), n)
	answer, known := r.answers[string(r.buffer)]
	if known {
		return answer
	}
	if r.spent > maxTime {
		err := fmt.Errorf("it has taken more than %v over this pod", maxTime)
		r.view.Fail(err) // so that no answer depends on the time
		return types.WrapErr(err)
	}
	began := time.Now()
	r.load(n)
	answer = r.rest.eval(r)
	r.answers[string(r.buffer)], r.spent = answer, r.spent+time.Since(began)
	return answer
}

func (r *run) load(n *algorithm.Node) {
	class := r.classOf(n)
	for i, in := range r.inputs {
		if r.gauges[i].read != nil {
			r.values[i] = r.gauges[i].valueAt(n)
		} else if in.ofNode.Program != nil && class != r.loaded {
			r.values[i] = in.ofNode.eval(r.nodeScope(n.Node))
		}
	}
	r.loaded = class
}

func (*run) Parent() cel.Activation { return nil }

func (r *run) ResolveName(name string) (any, bool) {
	i, err := strconv.Atoi(strings.TrimPrefix(name, "@"))
	if err != nil {
		return nil, false
	}
	return r.values[i], true
}

// describe lists those inputs that are plain values: "peers.count() is 3".
func (r *run) describe(n *algorithm.Node) string {
	r.load(n)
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
// that a program takes from their objects, and on some labels.
type classes struct {
	program *program
	labels  string
}

// labelSeparator is in no label's key.
const labelSeparator = "\x00"

func (c classes) Domain(node *v1.Node) (string, bool) {
	var name []byte
	for _, in := range c.program.inputs {
		if in.ofNode.Program != nil {
			name = appendValue(name, in.ofNode.eval(c.program.nodeScope(node)))
		}
	}
	for label := range strings.SplitSeq(c.labels, labelSeparator) {
		value, ok := node.Labels[label]
		name = strconv.AppendBool(appendText(name, value), ok)
	}
	return string(name), true
}
