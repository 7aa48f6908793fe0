// Package digest hashes API objects and other values into cache keys, for rules that declare what their answers
// depend on. Start at [Builder].
package digest

import (
	"crypto/sha256"
	"encoding/binary"
)

// A Sum is the hash of everything that was added to a [Builder].
type Sum [sha256.Size]byte

// A Builder collects values, each in a form that marks its own end. Two builders that
// were given the same types in the same order have equal sums only if the values were equal.
type Builder struct{ bytes []byte }

// NewBuilder returns a Builder with a capacity of room bytes. The zero Builder is ready for use too.
func NewBuilder(room int) Builder { return Builder{make([]byte, 0, room)} }

// Int adds a number, such as the length of a list that follows.
func (b *Builder) Int(n int64) { b.bytes = binary.AppendVarint(b.bytes, n) }

// Bool adds a flag.
func (b *Builder) Bool(flag bool) {
	if flag {
		b.Int(1)
	} else {
		b.Int(0)
	}
}

// String adds a text.
func (b *Builder) String(text string) {
	b.Int(int64(len(text)))
	b.bytes = append(b.bytes, text...)
}

// Digest adds what another builder collected.
func (b *Builder) Digest(sum Sum) { b.bytes = append(b.bytes, sum[:]...) }

// A Message is any struct of Kubernetes' API.
type Message interface{ Marshal() ([]byte, error) }

// Message adds every field of a struct, so that one which a later release adds is not forgotten.
func (b *Builder) Message(m Message) {
	data, _ := m.Marshal() // generated code, which sorts maps and fails for no value
	b.Int(int64(len(data)))
	b.bytes = append(b.bytes, data...)
}

// Sum returns the digest of what has been added.
func (b *Builder) Sum() Sum { return sha256.Sum256(b.bytes) }

// Of returns the digest of one struct.
func Of(m Message) Sum {
	var b Builder
	b.Message(m)
	return b.Sum()
}
