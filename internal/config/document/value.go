// Package document reads configuration that people write, in JSON or YAML, and keeps
// the place of every value for messages.
//
// Start at [Read], which gives a tree of values, and at [Decoder], which fills a
// struct from one.
package document

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// A Value is an object, a list or a scalar. The nil Value is an absent one.
type Value struct {
	Place
	Kind     Kind
	Members  []Member
	Elements []*Value
	// Text is a scalar as it was written, less any quotes.
	Text string

	literal json.RawMessage // of a scalar
	bare    bool            // it is YAML without quotes, and so can be taken for text whatever it looks like
	block   *Place          // where a YAML literal block has its line 0 and column 0

	allowance *allowance // of its file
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

// A Member is a key of an object, at its own place, and its value.
type Member struct {
	Place
	Key   string
	Value *Value
}

// A Place is in a file. Lines and columns count from 1, and are 0 if not known.
type Place struct {
	File         string
	Line, Column int
}

// Get returns the value of the last key that matches in any case, or nil.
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

// JSON returns the value in its shortest form.
func (v *Value) JSON() json.RawMessage { return v.appendJSON(nil) }

func (v *Value) appendJSON(text []byte) []byte {
	separate := func(i int) {
		if i > 0 {
			text = append(text, ',')
		}
	}
	switch v.Kind {
	case Object:
		text = append(text, '{')
		for i, m := range v.Members {
			separate(i)
			text = m.Value.appendJSON(append(append(text, quoted(m.Key)...), ':'))
		}
		return append(text, '}')
	case List:
		text = append(text, '[')
		for i, element := range v.Elements {
			separate(i)
			text = element.appendJSON(text)
		}
		return append(text, ']')
	case String:
		return append(text, quoted(v.Text)...)
	case Scalar:
		return append(text, v.literal...)
	}
	return append(text, "null"...)
}

func quoted(text string) []byte {
	literal, _ := jsontext.AppendQuote(nil, text) // which replaces whatever is not UTF-8
	return literal
}

// Describe says what was found where something else was wanted.
func (v *Value) Describe() string {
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
