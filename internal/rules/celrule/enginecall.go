package celrule

import (
	"encoding/binary"
	"math"
	"slices"
	"strings"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
)

// An engineCall is a call that the engine answers, such as node.free('cpu').
type engineCall struct {
	name string
	args []*subexpr // its receiver and arguments, other than node
}

func isEngineCall(e ast.Expr) bool {
	return e.Kind() == ast.CallKind &&
		slices.Contains([]string{usedName, freeName, startingName, countName, countOnName, countInName}, e.AsCall().FunctionName())
}

// A nodeMetric gives the value of an engine call for each node. It is prepared for one pod.
type nodeMetric struct {
	read  func(*algorithm.Node) int64
	label string // for a node that lacks this label, read returns unlabelled
}

const unlabelled = math.MinInt64

func (g nodeMetric) valueAt(n *algorithm.Node) ref.Val {
	if reading := g.read(n); reading != unlabelled {
		return types.Int(reading)
	}
	return types.NewErr("the node has no label %q", g.label)
}

// prepareEngineCall returns the call's value if that is the same for every node, and otherwise a nodeMetric.
func (r *run) prepareEngineCall(f *engineCall, args []ref.Val) (ref.Val, nodeMetric) {
	var set podSet
	var text string // a resource or a label
	for _, arg := range args {
		switch value := arg.(type) {
		case podSet:
			set = value
		case types.String:
			text = string(value)
		default:
			return types.MaybeNoSuchOverloadErr(value), nodeMetric{}
		}
	}
	if strings.HasPrefix(f.name, countName) && set.name == "" {
		return types.NoSuchOverloadErr(), nodeMetric{}
	}
	r.readsPods = true
	if f.name == countName {
		return types.Int(set.count(r.pod, r.view).Total()), nodeMetric{}
	}
	r.key = appendText(r.key, text)

	switch f.name {
	case countOnName:
		count := set.count(r.pod, r.view)
		r.counts = append(r.counts, count)
		return nil, nodeMetric{read: count.On}
	case countInName:
		tally := r.view.Tally(algorithm.ByLabel(text))
		tally.Add(set.count(r.pod, r.view), 1, r.view.All())
		r.labels = append(r.labels, text)
		return nil, nodeMetric{label: text, read: func(n *algorithm.Node) int64 {
			if pods, labelled := tally.At(n); labelled {
				return pods
			}
			return unlabelled
		}}
	}
	r.readsUse = true
	if f.name == startingName {
		return nil, nodeMetric{read: (*algorithm.Node).Starting}
	}
	resource := r.view.Resource(v1.ResourceName(text))
	free := f.name == freeName
	return nil, nodeMetric{read: func(n *algorithm.Node) int64 {
		usage := resource.On(n)
		if free {
			return usage.Allocatable - usage.Requested
		}
		return usage.Requested
	}}
}

// appendMetrics appends the node's metrics to a cache key. Two nodes of one class can differ only in those.
func (r *run) appendMetrics(key []byte, n *algorithm.Node) []byte {
	for _, g := range r.metrics {
		if g.read != nil {
			key = binary.AppendVarint(key, g.read(n))
		}
	}
	return key
}
