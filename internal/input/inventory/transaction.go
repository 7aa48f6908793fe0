package inventory

import (
	"iter"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-scheduler/berth/internal/engine"
)

// Begin starts a transaction that covers the inventory as well as its cluster.
func (inv *Inventory) Begin() *engine.Transaction {
	transaction := inv.Cluster.Begin()
	serial, gaps, offset := inv.serial, inv.coverage.Gaps, inv.clock.offset
	inv.Cluster.OnRollback(func() {
		inv.serial = serial
		inv.coverage.Gaps = slices.Clip(gaps)
		inv.clock.offset = offset
	})
	return transaction
}

// All changes to the inventory's maps go through put, remove or replacePod, so that they can be rolled back.

func put[K comparable, V any](inv *Inventory, m map[K]V, key K, value V) {
	save(inv, m, key)
	m[key] = value
}

func remove[K comparable, V any](inv *Inventory, m map[K]V, key K) {
	save(inv, m, key)
	delete(m, key)
}

func insert[K comparable](inv *Inventory, set sets.Set[K], key K) {
	if !set.Has(key) {
		put(inv, set, key, sets.Empty{})
	}
}

func save[K comparable, V any](inv *Inventory, m map[K]V, key K) {
	before, existed := m[key]
	inv.Cluster.OnRollback(func() {
		if existed {
			m[key] = before
		} else {
			delete(m, key)
		}
	})
}

// byName holds things by namespace and name.
type byName[T any] map[string]map[string]T

func (b byName[T]) put(inv *Inventory, namespace, name string, thing T) {
	if b[namespace] == nil {
		put(inv, b, namespace, map[string]T{})
	}
	put(inv, b[namespace], name, thing)
}

// in yields the things in a namespace, in any order. The namespace "" means all.
func (b byName[T]) in(namespace string) iter.Seq[T] {
	if namespace != metav1.NamespaceAll {
		return maps.Values(b[namespace])
	}
	return func(yield func(T) bool) {
		for _, named := range b {
			for _, thing := range named {
				if !yield(thing) {
					return
				}
			}
		}
	}
}
