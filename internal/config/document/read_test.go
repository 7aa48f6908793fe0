package document_test

import (
	"io"
	"strings"
	"testing"

	"github.com/berth-scheduler/berth/internal/config/document"
)

func TestJSONIsToldFromYAML(t *testing.T) {
	for text, want := range map[string]bool{
		`{"kind": "Pod"}`:       true,
		" [\n{\"kind\"":         true,
		"{}":                    true,
		"[]":                    true,
		"{":                     true,
		"{\u201ckind\u201d: 1}": true,
		"{kind: Pod}":           false,
		"[{'kind': Pod}]":       false,
		"kind: Pod":             false,
		"{{ .Values }}":         false,
	} {
		got := document.IsJSON([]byte(text))
		if got != want {
			t.Errorf("IsJSON(%q) = %v, want %v", text, got, want)
		}
	}
}

func TestReadingAndStreamingAgree(t *testing.T) {
	for text, want := range map[string]string{
		"{a: [1, yes, '2', ~, .inf]}":     `{"a":[1,true,"2",null,".inf"]}`,
		"{a: &x {b: 1}, c: {<<: *x}}":     `{"a":{"b":1},"c":{"b":1}}`,
		"a:\u00a0b\nc: d":                 "replace the no-break space on the line before with a plain one",
		"a: {{ .A }}":                     "this looks like a template, so render it first",
		"a: '{{ .A }}'\nb:\n\t- c":        "indent with spaces, not tabs",
		"a: " + strings.Repeat("[", 1e+5): "values can be nested 100 deep at most; check that this is the right file",
	} {
		read := readAsJSON(text)
		streamed := streamAsJSON(text)
		if read != streamed || !strings.HasSuffix(read, want) {
			t.Errorf("%.40q is read as %q and streamed as %q, want both to end in %q", text, read, streamed, want)
		}
	}
}

// readAsJSON returns the first document, or the error's text.
func readAsJSON(text string) string {
	documents, err := document.Read("file", strings.NewReader(text))
	if err != nil {
		return err.Error()
	}
	return string(documents[0].JSON())
}

// streamAsJSON returns the stream, or the error's text.
func streamAsJSON(text string) string {
	converted, err := io.ReadAll(document.YAMLToJSON(document.Place{File: "file"}, strings.NewReader(text)))
	if err != nil {
		return err.Error()
	}
	return strings.TrimSpace(string(converted))
}
