package extender

import (
	"bytes"
	"net/http"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A reply writes its own JSON. Those that list nodes do it by hand, which saves
// building a list first, and parsing whole nodes once more.
type reply interface {
	appendTo([]byte) []byte
}

type errorReply struct{ Error string }

func (r errorReply) appendTo(text []byte) []byte { return appendJSON(text, r) }

// appendJSON takes values made of strings and numbers, which cannot fail to encode.
func appendJSON[T any](text []byte, value T) []byte {
	encoded, _ := json.Marshal(value, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	return append(text, encoded...)
}

func appendString(text []byte, s string) []byte {
	text, _ = jsontext.AppendQuote(text, s) // its only error is for invalid UTF-8, which it has replaced
	return text
}

// appendList lists those of n items for which appendItem adds anything.
func appendList(text []byte, n int, appendItem func(text []byte, i int) []byte) []byte {
	text = append(text, '[')
	for i := range n {
		before := len(text)
		text = appendItem(text, i)
		if len(text) > before {
			text = append(text, ',')
		}
	}
	return append(bytes.TrimSuffix(text, []byte(",")), ']')
}

func write(w http.ResponseWriter, status int, r reply, room *bytes.Buffer) {
	room.Reset()
	body := append(r.appendTo(room.AvailableBuffer()), '\n')
	room.Grow(len(body)) // for the next time
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(status)
	_, _ = w.Write(body) // a client that has gone needs no answer
}
