package policy

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"reflect"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/berth-scheduler/berth/internal/textfile"
)

// MaxSize is the size in bytes of the largest Policy, which is also the most
// that a ConfigMap holds.
const MaxSize = 1 << 20

// maxDepth keeps the parser, which recurses, within a small stack.
const maxDepth = 100

// Load is [Read] on a file.
func Load(path string) (*Policy, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the Policy: %w", err)
	}
	defer file.Close()
	return Read(path, file)
}

// Read decodes a Policy written in JSON, with or without comments and trailing
// commas, and checks it. The name is for messages. Keys match in any case, an
// unknown key becomes one of the [Policy.Warnings], and an empty text means "{}".
//
// If the text is a Policy but has faults, Read returns it as well as the
// [Faults]. Such a Policy can never be built, but trying to reports these faults
// together with those in its rules' names.
func Read(name string, r io.Reader) (*Policy, error) {
	text, err := io.ReadAll(io.LimitReader(textfile.Decode(r), MaxSize+1))
	if err != nil {
		return nil, fmt.Errorf("cannot read the Policy: %w", err)
	}
	if len(text) > MaxSize {
		return nil, Faults{{File: name, Cause: "a Policy can be 1 MiB at most", Fix: "check that this is the right file"}}
	}
	if depth(text) > maxDepth {
		return nil, Faults{{File: name, Cause: "brackets can be nested 100 deep at most", Fix: "check that this is the right file"}}
	}
	p := &Policy{source: source{name: name, lineStarts: lineStarts(text), offsets: map[string]int{}}}
	if len(bytes.TrimSpace(text)) == 0 {
		return p, nil
	}
	root, err := hujson.Parse(append(text, '\n')) // the newline ends a last comment
	if err != nil {
		return nil, Faults{syntaxFault(name, text, err)}
	}
	p.source.decode(nil, root, reflect.ValueOf(p).Elem())
	if p.Kind != "" && p.Kind != "Policy" {
		// The rest would only be faults in a Policy that it never meant to be.
		return nil, Faults{p.kindFault()}
	}
	return p, p.Check().Err()
}

// depth is the deepest nesting of brackets, counting those in strings too.
func depth(text []byte) (deepest int) {
	open := 0
	for _, c := range text {
		switch c {
		case '{', '[':
			open++
			deepest = max(deepest, open)
		case '}', ']':
			open = max(0, open-1)
		}
	}
	return deepest
}

func lineStarts(text []byte) []int {
	starts := []int{0}
	for line := range bytes.Lines(text) {
		starts = append(starts, starts[len(starts)-1]+len(line))
	}
	return starts
}

func syntaxFault(name string, text []byte, err error) Fault {
	f := Fault{File: name, Cause: err.Error(), Fix: "correct the JSON"}
	if _, err := fmt.Sscanf(f.Cause, "hujson: line %d, column %d:", &f.Line, &f.Column); err == nil {
		f.Cause = strings.SplitN(f.Cause, ": ", 3)[2]
	}
	f.Cause = fmt.Sprintf("%.120s", f.Cause)
	switch {
	case bytes.Contains(text, []byte("{{")):
		f.Fix = "this looks like a template, so render it first"
	case !bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")):
		f.Fix = "write the Policy as a JSON object"
	}
	return f
}
