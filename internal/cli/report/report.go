// Package report prints what the engine decided, for people and for programs.
// Start at [Answer], [Simulation] and [Capacity]. The JSON keys here are a contract.
package report

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"sigs.k8s.io/yaml"
)

// A Format is a value of the -o flag.
type Format string

// The formats. Wide is a table that leaves nothing out.
const (
	Table Format = ""
	Wide  Format = "wide"
	JSON  Format = "json"
	YAML  Format = "yaml"
	HTML  Format = "html"
)

// A Flag is the -o flag.
type Flag struct {
	Format
	// Pages allows [HTML].
	Pages bool
}

// Values lists what it can be set to.
func (f *Flag) Values() []string {
	values := []string{string(JSON), string(YAML), string(Wide)}
	if f.Pages {
		return append(values, string(HTML))
	}
	return values
}

// Choices lists the values in a phrase, for help and error messages.
func (f *Flag) Choices() string {
	values := f.Values()
	return strings.Join(values[:len(values)-1], ", ") + " or " + values[len(values)-1]
}

// Set implements pflag.Value.
func (f *Flag) Set(value string) error {
	f.Format = Format(value)
	if f.Format != Table && !slices.Contains(f.Values(), value) {
		return errors.New("use " + f.Choices())
	}
	return nil
}

// String implements pflag.Value.
func (f *Flag) String() string { return string(f.Format) }

// Type names the flag's value in help.
func (*Flag) Type() string { return "format" }

func jsonOptions() json.Options {
	return json.JoinOptions(json.Deterministic(true), jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true))
}

// IsData reports whether the format is for programs.
func (f Format) IsData() bool { return f == JSON || f == YAML }

func writeData[T any](w io.Writer, format Format, value T) error {
	if format == YAML {
		return writeYAML(w, value)
	}
	return json.MarshalEncode(jsontext.NewEncoder(escapingWriter{w}, jsonOptions()), value)
}

func writeYAML[T any](w io.Writer, value T) error {
	text, err := json.Marshal(value, jsontext.AllowInvalidUTF8(true))
	if err == nil {
		text, err = yaml.JSONToYAML(escapeControls(text))
	}
	if err == nil {
		_, err = w.Write(text)
	}
	return err
}

// escapeControls escapes, in JSON, the characters that JSON allows but that YAML does not, or that a terminal would act on.
func escapeControls(text []byte) []byte {
	isControl := func(r rune) bool {
		return r >= 0x7f && (r <= 0x9f || r == '\u2028' || r == '\u2029' || r == '\ufeff' || r == '\ufffe' || r == '\uffff')
	}
	var escaped []byte
	for i := bytes.IndexFunc(text, isControl); i >= 0; i = bytes.IndexFunc(text, isControl) {
		r, size := utf8.DecodeRune(text[i:])
		escaped = fmt.Appendf(append(escaped, text[:i]...), `\u%04x`, r)
		text = text[i+size:]
	}
	if escaped == nil {
		return text
	}
	return append(escaped, text...)
}

// An escapingWriter applies escapeControls. That is safe behind a JSON encoder, which never splits a token between two writes.
type escapingWriter struct{ io.Writer }

func (w escapingWriter) Write(text []byte) (int, error) {
	if _, err := w.Writer.Write(escapeControls(text)); err != nil {
		return 0, err
	}
	return len(text), nil
}

// Printable escapes the characters that a terminal would act on.
func Printable(s string) string {
	var b strings.Builder
	for _, r := range s {
		if unicode.IsGraphic(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}
