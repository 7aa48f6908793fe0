package document

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// A Value is an object, a list or a scalar. A nil *Value stands for a missing one.
type Value struct {
	Place
	Kind     Kind
	Members  []Member
	Elements []*Value
	// Text is a scalar as it was written, without any quotes.
	Text string

	literal     json.RawMessage // the JSON of a Scalar
	unquoted    bool            // a plain YAML scalar, which a string field accepts even if it looks like a number
	blockOrigin *Place          // for a YAML literal block: what to add to a position in Text to get one in the file
	expansion   *expansionLimit // shared by the whole file
}

// A Kind is the type of a value.
type Kind uint8

// The kinds. A Scalar is a number, true or false.
const (
	Null Kind = iota
	Scalar
	String
	List
	Object
)

// A Member is a key of an object and its value. Its Place is that of the key.
type Member struct {
	Place
	Key   string
	Value *Value
}

// A Place is a position in a file. Lines and columns count from 1, and are 0 if not known.
type Place struct {
	File         string
	Line, Column int
}

func (p Place) plus(line, column int) Place {
	return Place{File: p.File, Line: p.Line + line, Column: p.Column + column}
}

// Get returns the value of a key, ignoring case, or nil. If the key is repeated, the last one wins.
func (v *Value) Get(key string) *Value {
	if v == nil {
		return nil
	}
	for _, m := range slices.Backward(v.Members) {
		if strings.EqualFold(m.Key, key) {
			return m.Value
		}
	}
	return nil
}

// TextAt returns the text of the value that the keys lead to, or "".
func (v *Value) TextAt(keys ...string) string {
	for _, key := range keys {
		v = v.Get(key)
	}
	if v == nil {
		return ""
	}
	return v.Text
}

// describe names the value in an error message.
func (v *Value) describe() string {
	switch v.Kind {
	case Object:
		return "an object"
	case List:
		return "a list"
	case String:
		return fmt.Sprintf("the text %.40q", v.Text)
	}
	return fmt.Sprintf("%.40s", v.Text)
}
