package priorities

import (
	"context"
	"math"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine/requests"
)

// Balanced favours the nodes on which resources would be equally used.
type Balanced struct {
	// Resources default to cpu and memory.
	Resources []v1.ResourceName
}

// Describe implements [algorithm.Describer].
func (Balanced) Describe() algorithm.Description {
	return algorithm.Description{
		Names:   []string{"BalancedResourceAllocation"},
		Summary: "nodes where cpu and memory would be equally used or, from 1.36, where the pod brings them closer together",
		Weight:  1,
		Plugin:  "NodeResourcesBalancedAllocation",
	}
}

// Scorer implements [algorithm.Priority].
func (b Balanced) Scorer(_ context.Context, p *algorithm.Pod, v *algorithm.View, _ algorithm.NodeSet) (algorithm.Scorer, error) {
	if b.Resources != nil {
		return b.ofAny(p, v), nil
	}
	cpu := demand{v.Resource(v1.ResourceCPU), p.Request(v1.ResourceCPU)}
	memory := demand{v.Resource(v1.ResourceMemory), p.Request(v1.ResourceMemory)}
	if cpu.amount == 0 && memory.amount == 0 {
		return algorithm.Scorer{}, nil // otherwise all such pods would go to the best balanced node
	}
	return algorithm.Scorer{
		Score: balanceScore(v, []demand{cpu, memory}, balanceOfTwo),
		Reads: algorithm.NodeAndPods([2]int64{cpu.amount, memory.amount}),
	}, nil
}

// balanceScore returns a function that scores how balanced a node would be with the pod. In later releases it scores
// how much the pod would improve the balance.
func balanceScore(v *algorithm.View, demands []demand, balance func([]demand) func(*algorithm.Node) int64) func(*algorithm.Node) int64 {
	with := balance(demands)
	if !v.Behaviour().ScoresChangeInBalance {
		return with
	}
	nothing := make([]demand, len(demands))
	for i, d := range demands {
		nothing[i].resource = d.resource
	}
	without := balance(nothing)
	const half = algorithm.MaxScore / 2
	return func(n *algorithm.Node) int64 { return half + (half+with(n)-without(n))/2 }
}

// balanceOfTwo is a faster [balanceOfAny].
func balanceOfTwo(demands []demand) func(*algorithm.Node) int64 {
	cpu, memory := demands[0], demands[1]
	return func(n *algorithm.Node) int64 {
		cpuUsed, cpuAll := cpu.use(n)
		memoryUsed, memoryAll := memory.use(n)
		if cpuAll == 0 || memoryAll == 0 {
			return algorithm.MaxScore
		}
		deviation := math.Abs((float64(cpuUsed)/float64(cpuAll) - float64(memoryUsed)/float64(memoryAll)) / 2)
		return int64((1 - deviation) * algorithm.MaxScore)
	}
}

func (b Balanced) ofAny(p *algorithm.Pod, v *algorithm.View) algorithm.Scorer {
	var demands []demand
	var key []byte
	var requested int64
	for _, name := range b.Resources {
		d := demand{v.Resource(name), p.Request(name)}
		key = requests.AppendKey(key, name, d.amount)
		requested += d.amount
		if requests.IsCore(name) || d.amount > 0 {
			demands = append(demands, d)
		}
	}
	if requested == 0 {
		return algorithm.Scorer{}
	}
	return algorithm.Scorer{Score: balanceScore(v, demands, balanceOfAny), Reads: algorithm.NodeAndPods(string(key))}
}

func balanceOfAny(demands []demand) func(*algorithm.Node) int64 {
	fractions := make([]float64, 0, len(demands))
	return func(n *algorithm.Node) int64 {
		fractions = fractions[:0]
		for i := range demands {
			if used, allocatable := demands[i].use(n); allocatable > 0 {
				fractions = append(fractions, float64(used)/float64(allocatable))
			}
		}
		return int64((1 - standardDeviation(fractions)) * algorithm.MaxScore)
	}
}

// standardDeviation rounds as kube-scheduler does, which has a formula of its own for two values.
func standardDeviation(values []float64) float64 {
	switch len(values) {
	case 0:
		return 0
	case 2:
		return math.Abs((values[0] - values[1]) / 2)
	}
	var sum, squares float64
	for _, value := range values {
		sum += value
	}
	for _, value := range values {
		distance := value - sum/float64(len(values))
		squares += float64(distance * distance) // the conversion rules out a fused multiply-add
	}
	return math.Sqrt(squares / float64(len(values)))
}
