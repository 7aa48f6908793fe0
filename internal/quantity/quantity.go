// Package quantity keeps amounts that no API server has checked within reason.
// Start at [Bounded].
package quantity

import (
	"errors"
	"regexp"

	"github.com/go-json-experiment/json"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Bounded is a decoding option that refuses an amount such as 1e200000000, which
// would take minutes to parse or compare.
func Bounded() json.Options {
	farOut := regexp.MustCompile(`[eE][-+]?0*[1-9][0-9]{2}`)
	return json.WithUnmarshalers(json.UnmarshalFunc(func(text []byte, q *resource.Quantity) error {
		if len(text) > 100 || farOut.Match(text) {
			return errors.New("an amount can have 100 characters, and an exponent of 99, at most")
		}
		return q.UnmarshalJSON(text)
	}))
}
