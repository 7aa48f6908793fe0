package priorities

import "github.com/berth-scheduler/berth/algorithm"

// percent returns part as a percentage of whole, rounded down. It returns 0 if whole is 0.
func percent(part, whole int64) int64 {
	switch {
	case whole == 0:
		return 0
	case uint64(part|whole) < 1<<46:
		// Floating-point division is several times faster, and for numbers this small it gives the same result.
		return int64(float64(algorithm.MaxScore*part) / float64(whole))
	}
	return algorithm.MaxScore * part / whole
}

// constant is the scorer that gives every node the same.
func constant(score int64) algorithm.Scorer {
	return algorithm.Scorer{Score: func(*algorithm.Node) int64 { return score }, Reads: algorithm.PerDomain()}
}

// shareLeft returns the maximum score if part is 0, and falls to 0 as part reaches whole.
func shareLeft(part, whole int64) float64 {
	if whole == 0 {
		return algorithm.MaxScore
	}
	return algorithm.MaxScore * (float64(whole-part) / float64(whole))
}

// noKey is the cache key of a scorer that does not depend on the pod.
type noKey struct{}
