package priorities

import "github.com/berth-scheduler/berth/algorithm"

// percent rounds down, and is 0 for a whole of 0.
func percent(part, whole int64) int64 {
	switch {
	case whole == 0:
		return 0
	case uint64(part|whole) < 1<<46: // a float's quotient is then never rounded up to an integer, and takes a fraction of the time
		return int64(float64(algorithm.MaxScore*part) / float64(whole))
	}
	return algorithm.MaxScore * part / whole
}

// constant is the scorer that gives every node the same.
func constant(score int64) algorithm.Scorer {
	return algorithm.Scorer{Score: func(*algorithm.Node) int64 { return score }, Reads: algorithm.PerDomain()}
}

// shareLeft gives full marks for none of whole, and 0 for all of it.
func shareLeft(part, whole int64) float64 {
	if whole == 0 {
		return algorithm.MaxScore
	}
	return algorithm.MaxScore * (float64(whole-part) / float64(whole))
}

// noKey is the key of a score that takes nothing from the pod.
type noKey struct{}
