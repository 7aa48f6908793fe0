package document

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tailscale/hujson"
)

const jsonString = `"(?:[^"\\\n]|\\.)*"`

// withoutComments replaces //, /* */ and # comments by spaces, so that every position stays the same.
func withoutComments(text string) string {
	stringOrComment := regexp.MustCompile(jsonString + `|(?://|#).*|/\*(?s:.*?)(?:\*/|\z)`)
	return stringOrComment.ReplaceAllStringFunc(text, func(token string) string {
		isUnclosed := strings.HasPrefix(token, "/*") && !strings.HasSuffix(token[2:], "*/")
		if token[0] == '"' || isUnclosed {
			return token
		}
		blank := []byte(token)
		for i, c := range blank {
			if c != '\n' {
				blank[i] = ' '
			}
		}
		return string(blank)
	})
}

// A jsonParser reads JSON that may have trailing commas.
type jsonParser struct {
	origin     Place
	lineStarts []int // as offsets in the text
	expansion  *expansionLimit
}

func parseJSON(origin Place, text string, expansion *expansionLimit) ([]*Value, Faults) {
	p := jsonParser{origin: origin, lineStarts: []int{0}, expansion: expansion}
	offset := 0
	for line := range strings.Lines(text) {
		offset += len(line)
		p.lineStarts = append(p.lineStarts, offset)
	}
	faults := p.checkDepthAndEncoding(text)
	if faults != nil {
		return nil, faults
	}
	root, err := hujson.Parse([]byte(text))
	if err != nil {
		return nil, Faults{p.syntaxFault(err)}
	}
	return []*Value{p.value(root)}, nil
}

// checkDepthAndEncoding makes the two checks that hujson does not.
func (p jsonParser) checkDepthAndEncoding(text string) Faults {
	stringOrBracket := regexp.MustCompile(jsonString + `|[][{}]`)
	depth := 0
	for _, match := range stringOrBracket.FindAllStringIndex(text, -1) {
		token := text[match[0]:match[1]]
		switch token {
		case "{", "[":
			depth++
		case "}", "]":
			depth--
		}
		if depth > maxDepth {
			return Faults{tooDeep(p.place(match[0]))}
		}
		if !utf8.ValidString(token) {
			return Faults{p.place(match[0]).Fault("this text is not UTF-8", "save the file as UTF-8")}
		}
	}
	return nil
}

// syntaxFault takes the position out of the error's message, which is the only place where hujson gives it.
func (p jsonParser) syntaxFault(err error) Fault {
	cause := err.Error()
	var line, column int
	_, scanErr := fmt.Sscanf(cause, "hujson: line %d, column %d:", &line, &column)
	if scanErr == nil {
		cause = strings.SplitN(cause, ": ", 3)[2]
	}
	return p.origin.plus(line, column).InvalidJSON(cause)
}

func (p jsonParser) place(offset int) Place {
	line, _ := slices.BinarySearch(p.lineStarts, offset+1)
	return p.origin.plus(line, offset-p.lineStarts[line-1]+1)
}

func (p jsonParser) value(from hujson.Value) *Value {
	v := &Value{Place: p.place(from.StartOffset), expansion: p.expansion}
	switch content := from.Value.(type) {
	case *hujson.Object:
		v.Kind = Object
		for _, m := range content.Members {
			key := p.value(m.Name)
			v.Members = append(v.Members, Member{Place: key.Place, Key: key.Text, Value: p.value(m.Value)})
		}
	case *hujson.Array:
		v.Kind = List
		for _, element := range content.Elements {
			v.Elements = append(v.Elements, p.value(element))
		}
	case hujson.Literal:
		switch content.Kind() {
		case 'n':
			v.Kind = Null
		case '"':
			v.Kind = String
			v.Text = content.String()
		default:
			v.Kind = Scalar
			v.Text = content.String()
			v.literal = json.RawMessage(content)
		}
	}
	return v
}
