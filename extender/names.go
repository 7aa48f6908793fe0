package extender

import (
	"bytes"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A nameList is a list of node names with a fast decoder. In names mode it is most of a request, and decoding
// each name separately would take most of the request's time.
type nameList []string

func (l *nameList) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	text, err := dec.ReadValue()
	if err != nil {
		return err
	}
	// As a scheduler writes it, the list has no spaces or escapes, and can just be cut up.
	const start, between, end = `["`, `","`, `"]`
	length := bytes.Count(text, []byte(",")) + 1
	if length > maxListLength {
		return errListTooLong
	}
	if bytes.HasPrefix(text, []byte(start)) && bytes.HasSuffix(text, []byte(end)) && bytes.IndexByte(text, '\\') < 0 {
		names := strings.Split(string(text[len(start):max(len(start), len(text)-len(end))]), between)
		*l = names
		if len(names) == length && bytes.Count(text, []byte(`"`)) == 2*length {
			return nil
		}
	}
	if text.Kind() != '[' && text.Kind() != 'n' {
		return errNotAList
	}
	return json.Unmarshal(text, (*[]string)(l), dec.Options())
}
