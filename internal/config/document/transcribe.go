package document

import "io"

// Transcribe turns YAML documents into a stream of JSON values, in which each key is on
// the line that it was on. The text starts on the line after origin's. It holds only one
// item of a List at a time. An error in the text comes from reading, and is of type [Faults].
//
// A key that a document repeats at its top level is repeated in the JSON. Further down the last stands.
func Transcribe(origin Place, text io.Reader) io.ReadCloser {
	r, w := io.Pipe()
	s := &splitter{transcript: transcript{line: origin.Line + 1}, origin: origin, out: w, allowance: allowance(maxImplied)}
	go func() { w.CloseWithError(s.run(text)) }()
	return r
}

// A transcript is JSON that is being written.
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
				t.writeMember(m)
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

func (t *transcript) writeMember(m Member) {
	t.reach(m.Place)
	t.text = append(append(t.text, quoted(m.Key)...), ':')
	t.write(m.Value, false)
}
