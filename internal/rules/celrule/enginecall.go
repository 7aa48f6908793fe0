package celrule

import (
	"encoding/binary"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/rules/load"
)

// An engineCall is a call that the engine answers, such as node.free('cpu').
type engineCall struct {
	name string
	// args are its receiver and arguments, other than node. For age, there may be the duration that it is compared with.
	args []*subexpr
}

func isEngineCall(e ast.Expr) bool {
	name := e.AsCall().FunctionName()
	return isAboutPods(name) || slices.Contains([]string{usedName, freeName, limitsName, usageName, startingName, ageName}, name)
}

// isAboutPods reports whether a function is a method of a set of pods.
func isAboutPods(name string) bool {
	return slices.Contains([]string{countName, countOnName, countInName, requestedName, requestedOnName, requestedInName}, name)
}

// A nodeMetric gives the value of an engine call for each node. It is prepared for one pod.
type nodeMetric struct {
	read      func(*algorithm.Node) int64
	label     string // for a node that lacks this label, read returns unlabelled
	isSeconds bool
}

const unlabelled = math.MinInt64

func (g nodeMetric) valueAt(n *algorithm.Node) ref.Val {
	reading := g.read(n)
	switch {
	case g.isSeconds:
		return types.Duration{Duration: time.Duration(reading) * time.Second}
	case reading == unlabelled:
		return types.NewErr("the node has no label %q", g.label)
	}
	return types.Int(reading)
}

// prepareEngineCall returns the call's value if that is the same for every node, and otherwise a nodeMetric.
func (r *run) prepareEngineCall(f *engineCall, args []ref.Val) (ref.Val, nodeMetric) {
	if f.name == ageName {
		return nil, r.age(args)
	}
	var set podSet
	var texts []string // a label, a resource, or both in that order
	for _, arg := range args {
		switch value := arg.(type) {
		case podSet:
			set = value
		case types.String:
			texts = append(texts, string(value))
			r.key = appendText(r.key, string(value))
		default:
			return types.MaybeNoSuchOverloadErr(value), nodeMetric{}
		}
	}
	wanted := 1
	switch f.name {
	case countName, countOnName, startingName:
		wanted = 0
	case requestedInName:
		wanted = 2
	}
	if len(texts) != wanted || isAboutPods(f.name) != (set.name != "") {
		return types.NoSuchOverloadErr(), nodeMetric{}
	}
	r.readsPods = true
	if isAboutPods(f.name) {
		return r.aboutPods(f.name, set, texts)
	}
	r.readsUse = true
	if f.name == startingName {
		return nil, nodeMetric{read: (*algorithm.Node).Starting}
	}
	return r.aboutResource(f.name, v1.ResourceName(texts[0]))
}

func (r *run) aboutPods(method string, set podSet, texts []string) (ref.Val, nodeMetric) {
	count := set.count(r.pod, r.view)
	if strings.HasPrefix(method, requestedName) {
		count = r.view.Requested(count, v1.ResourceName(texts[len(texts)-1]))
	}
	switch method {
	case countName, requestedName:
		return types.Int(count.Total()), nodeMetric{}
	case countOnName, requestedOnName:
		r.counts = append(r.counts, count)
		return nil, nodeMetric{read: count.On}
	}
	label := texts[0]
	tally := r.view.Tally(algorithm.ByLabel(label))
	tally.Add(count, 1, r.view.All())
	r.labels = append(r.labels, label)
	return nil, nodeMetric{label: label, read: func(n *algorithm.Node) int64 {
		if sum, labelled := tally.At(n); labelled {
			return sum
		}
		return unlabelled
	}}
}

func (r *run) aboutResource(method string, name v1.ResourceName) (ref.Val, nodeMetric) {
	switch method {
	case limitsName:
		return nil, nodeMetric{read: limitsOn(r.view, name)}
	case usageName:
		if !isMeasured(name) {
			return types.NewErr("only the use of cpu and memory is measured"), nodeMetric{}
		}
		r.readsClock = true
		meter := load.NewMeter(r.view)
		return nil, nodeMetric{read: func(n *algorithm.Node) int64 { return meter.On(n).Of(name) }}
	}
	resource := r.view.Resource(name)
	return nil, nodeMetric{read: func(n *algorithm.Node) int64 {
		usage := resource.On(n)
		if method == freeName {
			return usage.Allocatable - usage.Requested
		}
		return usage.Requested
	}}
}

func isMeasured(name v1.ResourceName) bool {
	return name == v1.ResourceCPU || name == v1.ResourceMemory
}

func limitsOn(v *algorithm.View, name v1.ResourceName) func(*algorithm.Node) int64 {
	type limitsKey v1.ResourceName
	return algorithm.Derive(v, algorithm.NodeAndPods(limitsKey(name)), func(n *algorithm.Node) (sum int64) {
		for _, p := range n.Pods() {
			sum = min(sum+p.Limit(name), math.MaxInt64/2)
		}
		return sum
	})
}

// age gives a node's age in whole seconds. If that is only compared with a duration, the node is judged again when the
// result of the comparison can change, and otherwise every second. A node without a creationTimestamp is always new.
func (r *run) age(comparedWith []ref.Val) nodeMetric {
	r.readsClock = true
	var threshold types.Duration
	var isCompared bool
	if len(comparedWith) > 0 {
		threshold, isCompared = comparedWith[0].(types.Duration)
	}
	equalAt := threshold.Truncate(time.Second)
	return nodeMetric{isSeconds: true, read: func(n *algorithm.Node) int64 {
		created := n.CreationTimestamp.Time
		if created.IsZero() {
			return 0
		}
		age := max(0, r.view.Now().Sub(created).Truncate(time.Second))
		var changesAt time.Time
		switch {
		case !isCompared || age == equalAt:
			changesAt = created.Add(age).Add(time.Second)
		case age < equalAt:
			changesAt = created.Add(equalAt)
		}
		r.view.RecheckAt(n, changesAt)
		return int64(age / time.Second)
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
