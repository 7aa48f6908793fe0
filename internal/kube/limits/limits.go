// Package limits bounds the size of objects that no API server has checked, so that a small file
// or request cannot use up all memory or time. Start at [Check].
package limits

import (
	"bytes"
	"errors"
	"regexp"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"k8s.io/apimachinery/pkg/api/resource"
)

// An API server stores at most 1.5 MiB for one object. A value takes at least 2 bytes of that, and a valid
// object in a list at least 7, so every object that a server stores is within these limits.
const (
	// MaxBytes leaves room for indentation.
	MaxBytes  = 16 << 20
	MaxValues = 800_000
	// maxObjects is lower, since {} can take 400 bytes once it is decoded.
	maxObjects = 250_000
)

// The errors for an object beyond the limits.
var (
	ErrTooLarge      = errors.New("an object can be 16 MiB at most, which is more than an API server stores")
	ErrTooManyValues = errors.New("an object can hold 800,000 values, and 250,000 objects, at most, which is more than an API server stores")
)

// A Size counts what is in a JSON value. A null counts as an object, since it can be decoded into an empty struct.
type Size struct{ Values, Objects int }

// Check returns an error if valid JSON is beyond the limits of one object.
func Check(text []byte) error {
	if len(text) <= 2*maxObjects { // too short to reach any limit
		return nil
	}
	_, err := Measure(text)
	return err
}

// Measure is [Check], and also returns the size.
func Measure(text []byte) (size Size, _ error) {
	if len(text) > MaxBytes {
		return size, ErrTooLarge
	}
	d := jsontext.NewDecoder(bytes.NewBuffer(text), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	for size.Values <= MaxValues && size.Objects <= maxObjects {
		parent, tokensRead := d.StackIndex(d.StackDepth())
		atKey := parent == '{' && tokensRead%2 == 0 // or at the closing brace
		token, err := d.ReadToken()
		if err != nil {
			return size, nil //nolint:nilerr // either the end of the text, or a syntax error that the caller's decoding will report
		}
		kind := token.Kind()
		switch {
		case atKey || kind == ']': // not a value
		case kind == '{' || kind == 'n':
			size.Objects++
			size.Values++
		default:
			size.Values++
		}
	}
	return size, ErrTooManyValues
}

// Amounts is a decoding option that refuses a quantity such as 1e200000000, which
// would take minutes to parse or compare.
func Amounts() json.Options {
	hugeExponent := regexp.MustCompile(`[eE][-+]?0*[1-9][0-9]{2}`)
	return json.WithUnmarshalers(json.UnmarshalFunc(func(text []byte, q *resource.Quantity) error {
		if len(text) > 100 || hugeExponent.Match(text) {
			return errors.New("an amount can have 100 characters, and an exponent of 99, at most")
		}
		return q.UnmarshalJSON(text)
	}))
}
