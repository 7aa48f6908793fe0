package document

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

type yamlText struct {
	origin    Place
	lines     []string
	allowance *allowance
	// anchors, if set, are those of the document so far, of which the text is one part.
	anchors map[string]*yaml.Node
}

func parseYAML(origin Place, text string, left *allowance) (documents []*Value, faults Faults) {
	return (&yamlText{origin: origin, allowance: left}).parse(text)
}

func (y *yamlText) parse(text string) (documents []*Value, _ Faults) {
	y.lines = strings.Split(text, "\n")
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var node yaml.Node
		if err := decoder.Decode(&node); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, Faults{y.syntaxFault(err)}
		}
		for _, root := range node.Content {
			v, faults := y.value(root, 0, false, false)
			if faults != nil {
				return nil, faults
			}
			documents = append(documents, v)
		}
	}
}

func (y *yamlText) syntaxFault(err error) Fault {
	cause, fix, at := err.Error(), fixForYAML(""), Place{File: y.origin.File}
	if load, ok := errors.AsType[*yaml.LoadError](err); ok {
		if cause = load.Message; load.Mark.Line > 0 {
			at = y.origin.plus(load.Mark.Line, load.Mark.Column)
			fix = fixForYAML(y.lines[min(load.Mark.Line, len(y.lines))-1])
		}
		if strings.HasPrefix(cause, "exceeded max depth") { // the parser has a limit too, a far higher one
			return tooDeep(Place{File: at.File})[0]
		} else if load.Stage == yaml.ReaderStage {
			return at.Fault(cause, "save the file as UTF-8 text")
		}
		if from := load.ContextMark.Line; from > 0 && from != load.Mark.Line {
			cause += fmt.Sprintf(" %s that starts on line %d", load.ContextMsg, y.origin.Line+from)
		}
	}
	return at.Fault(fmt.Sprintf("%.160s", cause), fix)
}

// fixForYAML says what to do about a line that does not parse. The parser's own
// message names none of the characters that cannot be seen, or that came with a paste.
func fixForYAML(line string) string {
	switch {
	case strings.HasPrefix(line, "```"):
		return "remove the Markdown fence"
	case strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
		return "indent with spaces, not tabs"
	case strings.Contains(line, "\u00a0"):
		return "replace the no-break space with a plain one"
	}
	return "correct the YAML"
}

// value uses the node up, unless it is within one that an alias may refer to.
func (y *yamlText) value(n *yaml.Node, depth int, aliased, inAnchor bool) (*Value, Faults) {
	inAnchor = inAnchor || n.Anchor != ""
	v := &Value{Place: y.origin.plus(n.Line, n.Column), allowance: y.allowance}
	if aliased && y.anchors != nil {
		v.Place = y.origin.plus(1, 0) // the node's own line may be of another part
	}
	if aliased {
		if faults := y.allowance.spend(v.Place, valueSize+len(n.Value)); faults != nil {
			return nil, faults
		}
	}
	if y.anchors != nil && n.Anchor != "" && !aliased {
		if n.Tag == standInTag && y.anchors[n.Anchor] != nil {
			*n = *y.anchors[n.Anchor] // for the aliases that point to it
			return v, nil
		}
		y.anchors[n.Anchor] = n
	}
	switch {
	case depth > maxDepth:
		return nil, tooDeep(v.Place)
	case n.Kind == yaml.AliasNode:
		return y.value(n.Alias, depth, true, true)
	case n.Kind == yaml.ScalarNode:
		y.scalar(n, v)
		return v, nil
	}
	v.Kind, v.Elements = List, make([]*Value, 0, len(n.Content))
	for i, child := range n.Content {
		element, faults := y.value(child, depth+1, aliased, inAnchor)
		if faults != nil {
			return nil, faults
		}
		v.Elements = append(v.Elements, element)
		if !inAnchor {
			n.Content[i] = nil // so that a large text is not held twice
		}
	}
	if n.Kind == yaml.MappingNode {
		return objectOf(v)
	}
	return v, nil
}

// objectOf takes a list of keys and values in turn.
func objectOf(list *Value) (*Value, Faults) {
	v := &Value{Place: list.Place, Kind: Object}
	var merged []Member
	for pair := range slices.Chunk(list.Elements, 2) {
		switch key, value := pair[0], pair[1]; {
		case key.Kind == Object || key.Kind == List:
			return nil, Faults{key.Fault("found "+key.Describe()+" in the place of a key", "correct the YAML")}
		case key.bare && key.Text == "<<" && (value.Kind == Object || value.Kind == List):
			for _, from := range append(value.Elements, value) {
				merged = append(merged, from.Members...)
			}
		default:
			v.Members = append(v.Members, Member{key.Place, key.Text, value})
		}
	}
	has, own := map[string]bool{}, len(v.Members)
	for i, m := range slices.Concat(v.Members, merged) {
		if !has[m.Key] && i >= own {
			v.Members = append(v.Members, m)
		}
		has[m.Key] = true
	}
	return v, nil
}

func (y *yamlText) scalar(n *yaml.Node, v *Value) {
	v.Kind, v.Text, v.bare = String, n.Value, n.Style == 0
	var decoded any
	switch tag, truth := n.ShortTag(), false; {
	case tag == "!!null":
		v.Kind, v.Text = Null, ""
	case tag == "!!int" || tag == "!!float":
		_ = n.Decode(&decoded) // a number that cannot be had stays text
	case (v.bare || tag == "!!bool") && mayBeBoolean(n.Value) && n.Decode(&truth) == nil:
		decoded = truth
	case n.Style&yaml.LiteralStyle != 0:
		v.block = y.originOfBlock(n)
	}
	if decoded == nil {
		return
	}
	if literal, err := json.Marshal(decoded); err == nil {
		v.Kind, v.literal = Scalar, literal
	}
}

// mayBeBoolean spares most text the slow way of finding out. As in Kubernetes, yes and no count.
func mayBeBoolean(text string) bool {
	return len(text) <= len("false") && slices.Contains([]string{"true", "false", "yes", "no", "y", "n", "on", "off"}, strings.ToLower(text))
}

func (y *yamlText) originOfBlock(n *yaml.Node) *Place {
	for i, line := range strings.Split(n.Value, "\n") {
		if line != "" && n.Line+i < len(y.lines) && strings.HasSuffix(y.lines[n.Line+i], line) {
			return new(y.origin.plus(n.Line, len(y.lines[n.Line+i])-len(line)))
		}
	}
	return nil
}
