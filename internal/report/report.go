// Package report prints what the engine decided, for people and for programs.
// Start at [WriteExplanations] and [Simulation.Write]. The JSON keys here are a contract.
package report

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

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
)

// Set makes a *Format a flag, together with String and Type.
func (f *Format) Set(value string) error {
	if !slices.Contains([]Format{Table, Wide, JSON, YAML}, Format(value)) {
		return errors.New("use json, yaml or wide")
	}
	*f = Format(value)
	return nil
}

func (f *Format) String() string { return string(*f) }

// Type names the flag's value in help.
func (*Format) Type() string { return "format" }

func jsonOptions() json.Options {
	return json.JoinOptions(json.Deterministic(true), jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true))
}

// IsData reports whether the format is for programs.
func (f *Format) IsData() bool { return *f == JSON || *f == YAML }

func writeData[T any](w io.Writer, format Format, value T) error {
	if format == YAML {
		return writeYAML(w, value)
	}
	return json.MarshalEncode(jsontext.NewEncoder(w, jsonOptions()), value)
}

func writeYAML[T any](w io.Writer, value T) error {
	text, err := yaml.Marshal(value)
	if err == nil {
		_, err = w.Write(text)
	}
	return err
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

// A table aligns rows of text that may have come from anyone.
type table struct{ *tabwriter.Writer }

func newTable(w io.Writer) table { return table{tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)} }

// row adds a line. One with a single cell, or none, also ends the columns above
// it. Errors surface in Flush.
func (t table) row(cells ...string) {
	for len(cells) > 0 && cells[len(cells)-1] == "" {
		cells = cells[:len(cells)-1]
	}
	escaped := make([]string, len(cells))
	for i, cell := range cells {
		escaped[i] = Printable(cell)
	}
	_, _ = fmt.Fprintln(t, strings.Join(escaped, "\t"))
}
