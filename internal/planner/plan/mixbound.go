package plan

import (
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// A relaxation is the cheapest mix if pods could be cut up, and nodes bought in part.
type relaxation struct {
	nodes  []float64 // of each type
	bound  float64   // no mix costs less
	values []float64 // the part of the bound that is due to each class
}

// relax solves that linear program through its dual. Divide each type's price among its resources in any way. Then no pod can be
// had for less than its requests cost on the type where they are cheapest, and the sum of those costs is a lower bound. Each
// round raises the bound, by moving a type's price towards the resource that its pods use up first.
func (b *buyer) relax(demand []podClass) relaxation {
	names := sets.New[v1.ResourceName]()
	for _, class := range demand {
		names = names.Union(sets.KeySet(class.requests))
	}
	shares, pairs := b.sharesOf(demand, sets.List(names))
	weights, loads, means := b.perResource(len(names), 1/float64(len(names))), b.perResource(len(names), 0), b.perResource(len(names), 0)
	out := relaxation{nodes: make([]float64, len(b.types))}
	rounds := min(max(20_000_000/max(1, pairs), 100), 2000)
	best := weights
	for round := range rounds {
		values, bound := make([]float64, len(demand)), 0.0
		for c, class := range demand {
			cheapest := 0
			values[c] = math.Inf(1)
			for k, i := range class.types {
				cost := b.types[i].Price * dot(weights[i], shares[c][k])
				if cost < values[c] {
					cheapest, values[c] = k, cost
				}
			}
			bound += values[c]
			addScaled(loads[class.types[cheapest]], shares[c][cheapest], 1)
		}
		if bound > out.bound {
			out.bound, out.values, best = bound, values, withoutTraces(weights)
		}
		for i, load := range loads {
			addScaled(means[i], load, float64(oneIf(2*round >= rounds))*2/float64(rounds))
			reweigh(weights[i], load, 2/math.Sqrt(float64(round+1)))
			clear(load)
		}
	}
	out.bound = max(out.bound, b.boundAt(best, demand, shares))
	for i, mean := range means {
		out.nodes[i] = slices.Max(append(mean, 0))
	}
	return out
}

// withoutTraces returns a copy of the weights in which those that [reweigh] only keeps alive are 0. They still add up to 1.
func withoutTraces(weights [][]float64) (byType [][]float64) {
	const trace = 1e-5
	for _, all := range weights {
		kept, sum := make([]float64, len(all)), 0.0
		for r, weight := range all {
			if weight > trace {
				kept[r], sum = weight, sum+weight
			}
		}
		for r := range kept {
			kept[r] /= sum
		}
		byType = append(byType, kept)
	}
	return byType
}

// boundAt returns the bound that one division of the prices gives.
func (b *buyer) boundAt(weights [][]float64, demand []podClass, shares [][][]float64) (bound float64) {
	for c, class := range demand {
		cheapest := math.Inf(1)
		for k, i := range class.types {
			cheapest = min(cheapest, b.types[i].Price*dot(weights[i], shares[c][k]))
		}
		bound += cheapest
	}
	return bound
}

// sharesOf returns, for each class and each of its types, how many nodes' worth it requests of each resource.
func (b *buyer) sharesOf(demand []podClass, names []v1.ResourceName) (shares [][][]float64, pairs int) {
	shares = make([][][]float64, len(demand))
	for c, class := range demand {
		for _, i := range class.types {
			share := make([]float64, len(names))
			for r, name := range names {
				share[r] = class.requests[name] / max(1, b.net[i][name])
			}
			shares[c] = append(shares[c], share)
			pairs++
		}
	}
	return shares, pairs
}

func (b *buyer) perResource(resources int, value float64) (byType [][]float64) {
	for range b.types {
		byType = append(byType, slices.Repeat([]float64{value}, resources))
	}
	return byType
}

// reweigh lowers the weights of the resources that have less than the highest load. They still add up to 1.
func reweigh(weights, load []float64, step float64) {
	const least = 1e-6 // from which a weight can recover
	highest, sum := slices.Max(append(slices.Clip(load), 0)), 0.0
	if highest == 0 {
		return
	}
	for r := range weights {
		weights[r] = max(least, weights[r]*math.Exp(step*(load[r]/highest-1)))
		sum += weights[r]
	}
	for r := range weights {
		weights[r] /= sum
	}
}

func dot(a, b []float64) (sum float64) {
	for i := range a {
		sum += a[i] * b[i]
	}
	return sum
}

func addScaled(to, values []float64, scale float64) {
	for i := range to {
		to[i] += scale * values[i]
	}
}
