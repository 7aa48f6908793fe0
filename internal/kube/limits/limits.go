// Package limits keeps objects that no API server has checked within reason, so that a
// small file or request cannot take all the memory or time there is. Start at [Check].
package limits

import (
	"bytes"
	"errors"
	"regexp"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"k8s.io/apimachinery/pkg/api/resource"
)

// An API server stores 1.5 MiB of an object at most, in which a value takes 2 bytes or
// more, and a valid element of a list of objects 7. So it stores none beyond these limits.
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

// A Size counts what is in a JSON value. A null is among the objects, since it can stand for one.
type Size struct{ Values, Objects int }

// Check returns an error if valid JSON is beyond the limits of one object.
func Check(text []byte) error {
	if len(text) <= 2*maxObjects {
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
		within, read := d.StackIndex(d.StackDepth())
		isKey := within == '{' && read%2 == 0
		token, err := d.ReadToken()
		switch kind := token.Kind(); {
		case err != nil: // the end, or what decoding will report
			return size, nil //nolint:nilerr // see above
		case isKey || kind == ']': // a closing brace comes in the place of a key
		case kind == '{' || kind == 'n':
			size.Objects++
			size.Values++
		default:
			size.Values++
		}
	}
	return size, ErrTooManyValues
}

// Amounts is a decoding option that refuses an amount such as 1e200000000, which
// would take minutes to parse or compare.
func Amounts() json.Options {
	farOut := regexp.MustCompile(`[eE][-+]?0*[1-9][0-9]{2}`)
	return json.WithUnmarshalers(json.UnmarshalFunc(func(text []byte, q *resource.Quantity) error {
		if len(text) > 100 || farOut.Match(text) {
			return errors.New("an amount can have 100 characters, and an exponent of 99, at most")
		}
		return q.UnmarshalJSON(text)
	}))
}
