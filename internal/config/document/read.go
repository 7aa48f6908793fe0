package document

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/internal/config/textfile"
)

// MaxSize is the size in bytes of the largest text, which is also the most that a ConfigMap holds.
const MaxSize = 1 << 20

// maxDepth keeps the parsers, which recurse, within a small stack.
const maxDepth = 100

const wrongFile = "check that this is the right file"

// Read returns those documents of a text that are not empty. As in kube-scheduler, a
// text that opens with { is JSON, and any other is YAML. The name is for messages.
// An error in the text is of type [Faults].
func Read(name string, r io.Reader) ([]*Value, error) {
	text, err := io.ReadAll(io.LimitReader(textfile.Decode(r), MaxSize+1))
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", name, err)
	}
	if len(text) > MaxSize {
		return nil, Faults{{File: name, Cause: "it can be 1 MiB at most", Fix: wrongFile}}
	}
	documents, faults := parse(Place{File: name}, string(text), new(allowance(maxImplied)))
	return documents, faults.Err()
}

// documents is [Read] on the text of a value, such as one of a ConfigMap's. If its
// lines are not those of the file, messages count from its start, and name it by the key.
func (v *Value) documents(key string) ([]*Value, Faults) {
	if v.Kind != String {
		return nil, nil
	}
	if faults := v.allowance.spend(v.Place, textSize+len(v.Text)); faults != nil {
		return nil, faults
	}
	if v.block != nil {
		return parse(*v.block, v.Text, v.allowance)
	}
	return parse(Place{File: fmt.Sprintf("%s (the value of %q)", v.File, key)}, v.Text, v.allowance)
}

// parse takes the place of the text's line 0 and column 0.
func parse(origin Place, text string, left *allowance) (documents []*Value, faults Faults) {
	text = withLineFeeds(text)
	switch plain := withoutComments(text); {
	case strings.TrimSpace(plain) == "":
	case strings.HasPrefix(strings.TrimSpace(plain), "{"):
		documents, faults = parseJSON(origin, plain, left)
	default:
		documents, faults = parseYAML(origin, text, left)
	}
	if faults != nil && strings.Contains(text, "{{") {
		faults[0].Fix = renderIt
	}
	return slices.DeleteFunc(documents, func(v *Value) bool { return v.Kind == Null }), faults
}

func withLineFeeds(text string) string {
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
}

const renderIt = "this looks like a template, so render it first"

func (p Place) plus(line, column int) Place { return Place{p.File, p.Line + line, p.Column + column} }

func tooDeep(at Place) Faults {
	return Faults{at.Fault(fmt.Sprintf("values can be nested %d deep at most", maxDepth), wrongFile)}
}

// An allowance bounds, in bytes, what a file's aliases and the texts inside its texts
// stand for. Each value counts as valueSize more, and each inner text as textSize.
type allowance int

const maxImplied, valueSize, textSize = 4 * MaxSize, 64, 1024

func (a *allowance) spend(at Place, size int) Faults {
	if *a -= allowance(size); *a < 0 {
		return Faults{at.Fault("aliases and inner documents can stand for 4 MiB at most", wrongFile)}
	}
	return nil
}
