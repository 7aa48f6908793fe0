package document

import (
	"strings"
)

// Transcribe turns YAML documents into a stream of JSON values, in which each key is on
// the line that it was on. The text starts on the line after origin's.
//
// A key that a document repeats at its top level is repeated in the JSON. Further down the last stands.
func Transcribe(origin Place, text string) ([]byte, error) {
	t := transcript{line: origin.Line + 1}
	for v, faults := range eachYAML(origin, withLineFeeds(text), new(allowance(maxImplied))) {
		if faults != nil {
			if strings.Contains(text, "{{") && faults[0].Fix == fixForYAML("") {
				faults[0].Fix += "; if this is a template, render it first"
			}
			return nil, faults
		}
		t.write(v, true)
		t.text = append(t.text, ' ')
	}
	return t.text, nil
}

type transcript struct {
	text []byte
	line int
}

func (t *transcript) reach(p Place) {
	for ; t.line < p.Line; t.line++ {
		t.text = append(t.text, '\n')
	}
}

func (t *transcript) write(v *Value, isRoot bool) {
	written := 0
	separate := func() {
		if written++; written > 1 {
			t.text = append(t.text, ',')
		}
	}
	switch t.reach(v.Place); v.Kind {
	case Object:
		last := make(map[string]int, len(v.Members))
		for i, m := range v.Members {
			last[m.Key] = i
		}
		t.text = append(t.text, '{')
		for i, m := range v.Members {
			if isRoot || last[m.Key] == i {
				separate()
				t.reach(m.Place)
				t.text = append(append(t.text, quoted(m.Key)...), ':')
				t.write(m.Value, false)
			}
		}
		t.text = append(t.text, '}')
	case List:
		t.text = append(t.text, '[')
		for _, element := range v.Elements {
			separate()
			t.write(element, false)
		}
		t.text = append(t.text, ']')
	default:
		t.text = v.appendJSON(t.text)
	}
}
