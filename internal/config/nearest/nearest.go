// Package nearest suggests the name that was probably meant by a misspelt one. Start at [Among].
package nearest

import (
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// maxLength bounds the work. A longer word cannot be a misspelling of any name.
const maxLength = 256

// Among returns the candidate most like word, or false if none is close.
func Among(word string, candidates []string) (string, bool) {
	if word == "" || len(word) > maxLength {
		return "", false
	}
	word = strings.ToLower(word)
	best := ""
	bestDistance := max(2, len(word)/3) + 1 // a match must be nearer than this
	for _, candidate := range slices.Sorted(slices.Values(candidates)) {
		lower := strings.ToLower(candidate)
		distance := levenshtein.ComputeDistance(word, lower)
		if 2*len(word) >= len(lower) && strings.Contains(lower, word) {
			distance = min(distance, 2) // part of a name, such as a priority without its suffix
		}
		if distance < bestDistance {
			best = candidate
			bestDistance = distance
		}
	}
	return best, best != ""
}
