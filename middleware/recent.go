package middleware

import "container/list"

// recent is a map that forgets the entry that was put longest ago when it is full.
type recent[K comparable, V any] struct {
	capacity int
	entries  map[K]*list.Element
	order    list.List // of entry[K, V], oldest first
}

type entry[K comparable, V any] struct {
	key   K
	value V
}

func newRecent[K comparable, V any](capacity int) *recent[K, V] {
	return &recent[K, V]{capacity: capacity, entries: map[K]*list.Element{}}
}

func (r *recent[K, V]) put(key K, value V) {
	r.take(key)
	if len(r.entries) == r.capacity {
		r.take(r.order.Front().Value.(entry[K, V]).key)
	}
	r.entries[key] = r.order.PushBack(entry[K, V]{key, value})
}

func (r *recent[K, V]) has(key K) bool { return r.entries[key] != nil }

func (r *recent[K, V]) take(key K) (value V, ok bool) {
	element, ok := r.entries[key]
	if !ok {
		return value, false
	}
	delete(r.entries, key)
	return r.order.Remove(element).(entry[K, V]).value, true
}
