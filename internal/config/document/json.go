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

// withoutComments blanks out JSON's comments, which people also start with #, and moves nothing.
func withoutComments(text string) string {
	return regexp.MustCompile(jsonString+`|(?://|#).*|/\*(?s:.*?)(?:\*/|\z)`).ReplaceAllStringFunc(text, func(token string) string {
		if token[0] == '"' || strings.HasPrefix(token, "/*") && !strings.HasSuffix(token[2:], "*/") {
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

type jsonText struct {
	origin     Place
	lineStarts []int
	allowance  *allowance
}

func parseJSON(origin Place, text string, left *allowance) ([]*Value, Faults) {
	j := jsonText{origin, []int{0}, left}
	for line := range strings.Lines(text) {
		j.lineStarts = append(j.lineStarts, j.lineStarts[len(j.lineStarts)-1]+len(line))
	}
	depth := 0
	for _, token := range regexp.MustCompile(jsonString+`|[][{}]`).FindAllStringIndex(text, -1) {
		switch text[token[0]] {
		case '{', '[':
			if depth++; depth > maxDepth {
				return nil, tooDeep(j.place(token[0]))
			}
		case '}', ']':
			depth--
		case '"':
			if !utf8.ValidString(text[token[0]:token[1]]) {
				return nil, Faults{j.place(token[0]).Fault("this text is not UTF-8", "save the file as UTF-8")}
			}
		}
	}
	root, err := hujson.Parse([]byte(text))
	if err != nil {
		cause, line, column := err.Error(), 0, 0
		if _, err := fmt.Sscanf(cause, "hujson: line %d, column %d:", &line, &column); err == nil {
			cause = strings.SplitN(cause, ": ", 3)[2]
		}
		return nil, Faults{origin.plus(line, column).Fault(fmt.Sprintf("%.120s", cause), "correct the JSON")}
	}
	return []*Value{j.value(root)}, nil
}

func (j jsonText) place(offset int) Place {
	line, _ := slices.BinarySearch(j.lineStarts, offset+1)
	return j.origin.plus(line, offset-j.lineStarts[line-1]+1)
}

func (j jsonText) value(from hujson.Value) *Value {
	v := &Value{Place: j.place(from.StartOffset), allowance: j.allowance}
	switch content := from.Value.(type) {
	case *hujson.Object:
		v.Kind = Object
		for _, m := range content.Members {
			key := j.value(m.Name)
			v.Members = append(v.Members, Member{key.Place, key.Text, j.value(m.Value)})
		}
	case *hujson.Array:
		v.Kind = List
		for _, element := range content.Elements {
			v.Elements = append(v.Elements, j.value(element))
		}
	case hujson.Literal:
		if content.Kind() == '"' {
			v.Kind, v.Text = String, content.String()
		} else if content.Kind() != 'n' {
			v.Kind, v.Text, v.literal = Scalar, content.String(), json.RawMessage(content)
		}
	}
	return v
}
