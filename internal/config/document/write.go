package document

import (
	"encoding/json"

	"github.com/go-json-experiment/json/jsontext"
)

// JSON returns the value as compact JSON.
func (v *Value) JSON() json.RawMessage {
	var w jsonWriter
	w.writeValue(v)
	return w.text
}

// A jsonWriter turns values into JSON. The zero jsonWriter writes every key, all on one line.
type jsonWriter struct {
	text []byte
	// line, if set, is the current line, and makes the writer put each value on the line that it was read from.
	line int
	// lastKeyWins leaves out a key that comes again later in the same object.
	lastKeyWins bool
}

func (w *jsonWriter) write(text string) { w.text = append(w.text, text...) }

func (w *jsonWriter) writeString(text string) {
	w.text, _ = jsontext.AppendQuote(w.text, text) // invalid UTF-8 is replaced
}

func (w *jsonWriter) advanceTo(p Place) {
	for w.line > 0 && w.line < p.Line {
		w.write("\n")
		w.line++
	}
}

func (w *jsonWriter) writeValue(v *Value) {
	w.advanceTo(v.Place)
	switch v.Kind {
	case Object:
		members := v.Members
		if w.lastKeyWins {
			members = lastOfEachKey(members)
		}
		w.writeObject(members)
	case List:
		w.write("[")
		for i, element := range v.Elements {
			if i > 0 {
				w.write(",")
			}
			w.writeValue(element)
		}
		w.write("]")
	case String:
		w.writeString(v.Text)
	case Scalar:
		w.text = append(w.text, v.literal...)
	case Null:
		w.write("null")
	}
}

func (w *jsonWriter) writeObject(members []Member) {
	w.write("{")
	for i, m := range members {
		if i > 0 {
			w.write(",")
		}
		w.writeMember(m)
	}
	w.write("}")
}

func (w *jsonWriter) writeMember(m Member) {
	w.advanceTo(m.Place)
	w.writeString(m.Key)
	w.write(":")
	w.writeValue(m.Value)
}

func lastOfEachKey(members []Member) []Member {
	last := make(map[string]int, len(members))
	for i, m := range members {
		last[m.Key] = i
	}
	if len(last) == len(members) {
		return members
	}
	var kept []Member
	for i, m := range members {
		if last[m.Key] == i {
			kept = append(kept, m)
		}
	}
	return kept
}
