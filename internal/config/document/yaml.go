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

// A yamlParser turns YAML into values, expanding aliases and merge keys.
type yamlParser struct {
	origin    Place
	lines     []string
	expansion *expansionLimit
	// anchors is set when the text is only one chunk of a document. It has the anchors of all chunks so far.
	anchors map[string]*yaml.Node
}

func (p *yamlParser) parse(text string) ([]*Value, Faults) {
	p.lines = strings.Split(text, "\n")
	decoder := yaml.NewDecoder(strings.NewReader(text))
	var documents []*Value
	for {
		var node yaml.Node
		err := decoder.Decode(&node)
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		if err != nil {
			return nil, Faults{p.syntaxFault(err)}
		}
		for _, root := range node.Content {
			v, faults := p.value(root, ancestry{})
			if faults != nil {
				return nil, faults
			}
			documents = append(documents, v)
		}
	}
}

func (p *yamlParser) syntaxFault(err error) Fault {
	at := Place{File: p.origin.File}
	load, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return at.Fault(fmt.Sprintf("%.160s", err), fixYAML)
	}
	cause := load.Message
	if strings.HasPrefix(cause, "exceeded max depth") { // the library's own limit, which is far higher than maxDepth
		return tooDeep(at)
	}
	fix := fixYAML
	if load.Mark.Line > 0 {
		at = p.origin.plus(load.Mark.Line, load.Mark.Column)
		fix = p.fixForLine(min(load.Mark.Line, len(p.lines)))
	}
	if load.Stage == yaml.ReaderStage {
		return at.Fault(cause, "save the file as UTF-8 text")
	}
	startLine := load.ContextMark.Line
	if startLine > 0 && startLine != load.Mark.Line {
		cause += fmt.Sprintf(" %s that starts on line %d", load.ContextMsg, p.origin.Line+startLine)
	}
	return at.Fault(fmt.Sprintf("%.160s", cause), fix)
}

// fixForLine returns advice for a line that does not parse. It names invisible and pasted characters, which the library's message does not.
func (p *yamlParser) fixForLine(number int) string {
	line := p.lines[number-1]
	switch {
	case strings.HasPrefix(line, "```"):
		return "remove the Markdown fence"
	case strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
		return "indent with spaces, not tabs"
	case strings.Contains(line, "\u00a0"):
		return "replace the no-break space with a plain one"
	case number > 1 && strings.Contains(p.lines[number-2], ":\u00a0"): // the key became text, which ran on into this line
		return "replace the no-break space on the line before with a plain one"
	}
	return fixYAML
}

// An ancestry is what a node inherits from the nodes above it.
type ancestry struct {
	depth    int
	inAlias  bool // the node was reached through an alias
	inAnchor bool // an alias may refer to the node later
}

// value converts a node. It frees the node's children as it goes, unless an alias may still need them.
func (p *yamlParser) value(n *yaml.Node, above ancestry) (*Value, Faults) {
	v := &Value{Place: p.origin.plus(n.Line, n.Column), expansion: p.expansion}
	if above.inAlias {
		if p.anchors != nil {
			v.Place = p.origin.plus(1, 0) // the node's own line may count from another chunk
		}
		faults := p.expansion.add(v.Place, valueOverhead+len(n.Value))
		if faults != nil {
			return nil, faults
		}
	}
	if n.Anchor != "" {
		above.inAnchor = true
	}
	if n.Anchor != "" && p.anchors != nil && !above.inAlias {
		if earlier, ok := p.anchors[n.Anchor]; ok && n.Tag == placeholderTag {
			*n = *earlier // aliases of the placeholder now lead to the real node
			return v, nil
		}
		p.anchors[n.Anchor] = n
	}
	switch {
	case above.depth > maxDepth:
		return nil, Faults{tooDeep(v.Place)}
	case n.Kind == yaml.AliasNode:
		return p.value(n.Alias, ancestry{depth: above.depth, inAlias: true, inAnchor: true})
	case n.Kind == yaml.ScalarNode:
		p.fillScalar(v, n)
		return v, nil
	}
	return p.fillCollection(v, n, above)
}

func (p *yamlParser) fillCollection(v *Value, n *yaml.Node, above ancestry) (*Value, Faults) {
	above.depth++
	children := make([]*Value, 0, len(n.Content))
	for i, node := range n.Content {
		child, faults := p.value(node, above)
		if faults != nil {
			return nil, faults
		}
		children = append(children, child)
		if !above.inAnchor {
			n.Content[i] = nil // so that a large document is not held twice
		}
	}
	if n.Kind == yaml.MappingNode {
		return fillObject(v, children)
	}
	v.Kind = List
	v.Elements = children
	return v, nil
}

// fillObject takes keys and values in turn. The object's own keys win over those that a << key merges in.
func fillObject(v *Value, keysAndValues []*Value) (*Value, Faults) {
	v.Kind = Object
	var merged []Member
	for pair := range slices.Chunk(keysAndValues, 2) {
		key, value := pair[0], pair[1]
		switch {
		case key.Kind == Object || key.Kind == List:
			return nil, Faults{key.Fault("found "+key.describe()+" in the place of a key", fixYAML)}
		case key.unquoted && key.Text == "<<" && (value.Kind == Object || value.Kind == List):
			merged = append(merged, value.Members...)
			for _, element := range value.Elements {
				merged = append(merged, element.Members...)
			}
		default:
			v.Members = append(v.Members, Member{Place: key.Place, Key: key.Text, Value: value})
		}
	}
	has := map[string]bool{}
	for _, m := range v.Members {
		has[m.Key] = true
	}
	for _, m := range merged {
		if !has[m.Key] {
			has[m.Key] = true
			v.Members = append(v.Members, m)
		}
	}
	return v, nil
}

func (p *yamlParser) fillScalar(v *Value, n *yaml.Node) {
	v.unquoted = n.Style == 0
	tag := n.ShortTag()
	if tag == "!!null" {
		return
	}
	v.Kind = String
	v.Text = n.Value
	switch {
	case tag == "!!int" || tag == "!!float":
		v.literal = literalOf[any](n) // the library chooses between int, uint64 and float64
	case (v.unquoted || tag == "!!bool") && mayBeBoolean(n.Value):
		v.literal = literalOf[bool](n)
	case n.Style&yaml.LiteralStyle != 0:
		v.blockOrigin = p.originOfBlock(n)
	}
	if v.literal != nil {
		v.Kind = Scalar
	}
}

// literalOf returns the node's JSON as a T, or nil if it has none, as with .inf.
func literalOf[T any](n *yaml.Node) json.RawMessage {
	var decoded T
	if err := n.Decode(&decoded); err != nil {
		return nil
	}
	literal, _ := json.Marshal(decoded) // nil on an error
	return literal
}

// mayBeBoolean is a quick test that saves decoding most strings. As in Kubernetes, yes, no, on and off are booleans.
func mayBeBoolean(text string) bool {
	words := []string{"true", "false", "yes", "no", "y", "n", "on", "off"}
	return len(text) <= len("false") && slices.Contains(words, strings.ToLower(text))
}

// originOfBlock returns the line before a literal block's content and the content's indentation, or nil if they cannot be found.
func (p *yamlParser) originOfBlock(n *yaml.Node) *Place {
	for i, line := range strings.Split(n.Value, "\n") {
		if line != "" && n.Line+i < len(p.lines) && strings.HasSuffix(p.lines[n.Line+i], line) {
			indent := len(p.lines[n.Line+i]) - len(line)
			return new(p.origin.plus(n.Line, indent))
		}
	}
	return nil
}
