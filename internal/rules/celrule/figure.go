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

// A figure is a call that the engine answers.
type figure struct {
	name string
	args []*part // its receiver and arguments, other than node
}

func isFigure(e ast.Expr) bool {
	return e.Kind() == ast.CallKind &&
		slices.Contains([]string{usedName, freeName, startingName, countName, countOnName, countInName}, e.AsCall().FunctionName())
}

// A gauge is a figure that differs between nodes, prepared for one pod.
type gauge struct {
	read  func(*algorithm.Node) int64
	label string // without which it reads unlabelled
}

const unlabelled = math.MinInt64

func (g gauge) valueAt(n *algorithm.Node) ref.Val {
	if reading := g.read(n); reading != unlabelled {
		return types.Int(reading)
	}
	return types.NewErr("the node has no label %q", g.label)
}

// prepareFigure returns either the figure's value, if that is the same for every node, or a gauge.
func (r *run) prepareFigure(f *figure, args []ref.Val) (ref.Val, gauge) {
	var set podSet
	var text string // a resource or a label
	for _, arg := range args {
		switch value := arg.(type) {
		case podSet:
			set = value
		case types.String:
			text = string(value)
		default:
			return types.MaybeNoSuchOverloadErr(value), gauge{}
		}
	}
	if strings.HasPrefix(f.name, countName) && set.name == "" {
		return types.NoSuchOverloadErr(), gauge{}
	}
	r.readsPods = true
	if f.name == countName {
		return types.Int(set.count(r.pod, r.view).Total()), gauge{}
	}
	r.key = appendText(r.key, text)

	switch f.name {
	case countOnName:
		count := set.count(r.pod, r.view)
		r.counts = append(r.counts, count)
		return nil, gauge{read: count.On}
	case countInName:
		tally := r.view.Tally(algorithm.ByLabel(text))
		tally.Add(set.count(r.pod, r.view), 1, r.view.All())
		r.labels = append(r.labels, text)
		return nil, gauge{label: text, read: func(n *algorithm.Node) int64 {
			if pods, labelled := tally.At(n); labelled {
				return pods
			}
			return unlabelled
		}}
	}
	if r.readsUse = true; f.name == startingName {
		return nil, gauge{read: (*algorithm.Node).Starting}
	}
	resource, free := r.view.Resource(v1.ResourceName(text)), f.name == freeName
	return nil, gauge{read: func(n *algorithm.Node) int64 {
		usage := resource.On(n)
		if free {
			return usage.Allocatable - usage.Requested
		}
		return usage.Requested
	}}
}

// appendReadings appends all that tells apart two nodes of one class.
func (r *run) appendReadings(key []byte, n *algorithm.Node) []byte {
	for _, g := range r.gauges {
		if g.read != nil {
			key = binary.AppendVarint(key, g.read(n))
		}
	}
	return key
}
