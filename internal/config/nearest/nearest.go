// Package nearest finds the word that someone probably meant. Start at [Among].
package nearest

import (
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// longest is the length beyond which a word is no slip for any name.
const longest = 256

// Among returns the candidate most like word, or false if none is close.
func Among(word string, candidates []string) (string, bool) {
	if word == "" || len(word) > longest {
		return "", false
	}
	word = strings.ToLower(word)
	best, least := "", max(2, len(word)/3)+1
	for _, candidate := range slices.Sorted(slices.Values(candidates)) {
		lower := strings.ToLower(candidate)
		distance := levenshtein.ComputeDistance(word, lower)
		if 2*len(word) >= len(lower) && strings.Contains(lower, word) {
			distance = min(distance, 2) // cut short, such as a priority without its suffix
		}
		if distance < least {
			best, least = candidate, distance
		}
	}
	return best, best != ""
}
