package priorities

import (
	"context"
	"math"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine"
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
	wantedCPU, wantedMemory := p.Request(v1.ResourceCPU), p.Request(v1.ResourceMemory)
	if wantedCPU == 0 && wantedMemory == 0 {
		return algorithm.Scorer{}, nil // otherwise all such pods would go to the best balanced node
	}
	reads, scoresChange := algorithm.NodeAndPods([2]int64{wantedCPU, wantedMemory}), v.Behaviour().ScoresChangeInBalance
	return engine.BulkScorer(v, reads, func(slots []int32, cpu, memory []algorithm.Usage, points []uint8) {
		for _, slot := range slots {
			cpu, memory := &cpu[slot], &memory[slot]
			with, without := int64(algorithm.MaxScore), int64(algorithm.MaxScore)
			hasBoth := cpu.Allocatable != 0 && memory.Allocatable != 0
			if hasBoth {
				with = balanceOfTwo(fractionUsed(cpu, wantedCPU), fractionUsed(memory, wantedMemory))
			}
			if scoresChange {
				if hasBoth {
					without = balanceOfTwo(fractionUsed(cpu, 0), fractionUsed(memory, 0))
				}
				with = changeInBalance(with, without)
			}
			points[slot] = uint8(with)
		}
	}), nil
}

func fractionUsed(usage *algorithm.Usage, more int64) float64 {
	return float64(min(usage.Requested+more, usage.Allocatable)) / float64(usage.Allocatable)
}

// balanceOfTwo is a faster [balanceOfAny].
func balanceOfTwo(cpu, memory float64) int64 {
	return int64((1 - math.Abs((cpu-memory)/2)) * algorithm.MaxScore)
}

// changeInBalance is the score of later releases: how much the pod would improve the balance.
func changeInBalance(with, without int64) int64 {
	const half = algorithm.MaxScore / 2
	return half + (half+with-without)/2
}

// balanceScore returns a function that scores how balanced a node would be with the pod, or the change in that.
func balanceScore(v *algorithm.View, demands []demand) func(*algorithm.Node) int64 {
	with := balanceOfAny(demands)
	if !v.Behaviour().ScoresChangeInBalance {
		return with
	}
	nothing := make([]demand, len(demands))
	for i, d := range demands {
		nothing[i].resource = d.resource
	}
	without := balanceOfAny(nothing)
	return func(n *algorithm.Node) int64 { return changeInBalance(with(n), without(n)) }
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
	return algorithm.Scorer{Score: balanceScore(v, demands), Reads: algorithm.NodeAndPods(string(key))}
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
