package priorities

import "github.com/berth-scheduler/berth/algorithm"

// shareOfHighest scales raw scores so that the highest gets full marks.
func shareOfHighest(raw, _, hi int64) int64 {
	if hi == 0 {
		return 0
	}
	return algorithm.MaxScore * raw / hi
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
