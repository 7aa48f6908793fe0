package engine

import "slices"

// grown returns s, padded with zero values to at least n elements.
func grown[E any](s []E, n int) []E {
	if len(s) >= n {
		return s
	}
	return append(s, make([]E, n-len(s))...)
}

// without removes e, which must be there, from s. The order is not kept.
func without[E comparable](s []E, e E) []E {
	last := len(s) - 1
	s[slices.Index(s, e)] = s[last]
	clear(s[last:])
	return s[:last]
}

// removeFrom removes e from the list under key, and the key once its list is empty.
func removeFrom[K, E comparable](lists map[K][]E, key K, e E) {
	lists[key] = without(lists[key], e)
	if len(lists[key]) == 0 {
		delete(lists, key)
	}
}

// addTo changes the number under key, and removes the key once that is zero.
func addTo[K comparable](numbers map[K]int64, key K, change int64) {
	numbers[key] += change
	if numbers[key] == 0 {
		delete(numbers, key)
	}
}
