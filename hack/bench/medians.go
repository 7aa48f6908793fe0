package main

import (
	"cmp"
	"context"
	"slices"
	"time"
)

// A measure is one side of a comparison, which can be taken again and again.
type measure func(context.Context) (result, error)

// medians returns each measure's median rate and CPU time, and its longest scrape.
// The measures take turns, so that a drift in the machine's speed affects them equally.
func (b *bench) medians(ctx context.Context, measures ...measure) ([]result, error) {
	rates, times := make([][]float64, len(measures)), make([][]time.Duration, len(measures))
	results := make([]result, len(measures))
	for range b.rounds {
		for i, take := range measures {
			r, err := take(ctx)
			if err != nil {
				return nil, err
			}
			rates[i] = append(rates[i], r.rate)
			times[i] = append(times[i], r.cpu)
			results[i].scrape = max(results[i].scrape, r.scrape)
		}
	}
	for i := range results {
		results[i].rate, results[i].cpu = median(rates[i]), median(times[i])
	}
	return results, nil
}

func median[T cmp.Ordered](values []T) T { return slices.Sorted(slices.Values(values))[len(values)/2] }
