package document

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/berth-scheduler/berth/internal/kube/limits"
)

// A parser takes 40 times the size of a YAML document in memory, and a List can be a
// whole cluster. So a splitter cuts each document into parts that are parsed by
// themselves: what comes before the items, each item, and what comes after them.
type splitter struct {
	transcript
	origin    Place
	out       io.Writer
	allowance allowance

	marker, itemsKey *regexp.Regexp

	read int // lines
	part part

	// These are of the current document.
	section section
	layout  layout
	indent  int // of the dashes of its items
	items   int
	anchors map[string]*yaml.Node
}

type section int

const (
	beforeItems section = iota
	atItemsKey          // whose value may or may not turn out to be a sequence
	inItems
	afterItems
)

// A layout is the way in which a document holds its items.
type layout int

const (
	blockItems layout = iota // as in kubectl's -o yaml
	flowItems                // as in its -o kyaml
	bareItems                // the document is nothing but a sequence
)

// A part is some lines that have yet to be parsed.
type part struct {
	text       []byte
	start      int  // the number of lines before it
	hasContent bool // besides comments, directives and ---
	values     int  // that it may turn into
}

const chunkSize = 64 << 10

// run writes the JSON, or as much of it as comes before a fault.
func (s *splitter) run(text io.Reader) (err error) {
	s.marker = regexp.MustCompile(`^(---|\.\.\.)(\s|$)`)
	s.itemsKey = regexp.MustCompile(`^items:(\s+#.*|\s*)$`)
	s.anchors = map[string]*yaml.Node{}

	lines := bufio.NewScanner(text)
	lines.Buffer(make([]byte, chunkSize), limits.MaxBytes)
	lines.Split(lineSplitter())
	for ; err == nil && lines.Scan(); s.read++ {
		err = s.take(lines.Bytes())
		if err == nil && len(s.text) >= chunkSize {
			err = s.flush()
		}
	}
	err = cmp.Or(lines.Err(), err) // a text that breaks off is likely to end in what does not parse
	if errors.Is(err, bufio.ErrTooLong) {
		err = s.oversize(limits.ErrTooLarge)
	} else if err == nil {
		err = s.endDocument()
	}
	return cmp.Or(s.flush(), err)
}

// lineSplitter is like [bufio.ScanLines], but also ends a line at a carriage return by
// itself, and does not search a long line from its start after each read.
func lineSplitter() bufio.SplitFunc {
	searched := 0
	return func(data []byte, atEOF bool) (advance int, line []byte, err error) {
		found := bytes.IndexAny(data[searched:], "\r\n")
		if found < 0 && !atEOF {
			searched = len(data)
			return 0, nil, nil
		}
		end := searched + found
		searched = 0
		if found >= 0 && data[end] == '\r' && end+1 < len(data) && data[end+1] != '\n' {
			return end + 1, data[:end], nil
		}
		return bufio.ScanLines(data, atEOF)
	}
}

func (s *splitter) flush() error {
	if len(s.text) == 0 {
		return nil
	}
	_, err := s.out.Write(s.text)
	s.text = s.text[:0]
	return err
}

func (s *splitter) oversize(cause error) error {
	return Faults{s.origin.plus(s.part.start+1, 1).Fault(cause.Error(), wrongFile)}
}

// take ends the current part if the line starts another, and then adds the line.
func (s *splitter) take(line []byte) error {
	content := bytes.TrimLeft(line, " ")
	indent := len(line) - len(content)
	isDash := bytes.HasPrefix(content, []byte("- ")) || string(content) == "-"
	var err error
	switch {
	case len(bytes.TrimSpace(content)) == 0, content[0] == '#', line[0] == '%' && !s.part.hasContent:
		return s.add(line, false)
	case bytes.HasPrefix(line, []byte("==== START logs for ")):
		return Faults{s.origin.plus(s.read+1, 1).Fault("there are logs among the objects", "run kubectl cluster-info dump with --output-directory, and name that folder")}
	case indent == 0 && s.marker.Match(line):
		return s.takeMarker(line)
	case s.section == inItems && s.layout == flowItems:
		return s.takeFlowLine(line)
	case s.section == inItems && isDash && indent == s.indent:
		err = s.endItem("")
	case s.section == inItems && indent == 0 && s.layout == blockItems:
		err = s.endItems("")
	case s.section == atItemsKey && isDash:
		err = s.beginItems(blockItems, indent, "")
	case s.section == beforeItems && isDash && !s.part.hasContent:
		err = s.beginItems(bareItems, indent, "")
	case s.section == beforeItems && string(line) == "  items: [{":
		return cmp.Or(s.beginItems(flowItems, indent, "items: null}"), s.add([]byte("- {"), true))
	case s.section < inItems && indent == 0 && s.itemsKey.Match(line):
		s.section = atItemsKey
	case s.section == atItemsKey:
		s.section = beforeItems
	}
	return cmp.Or(err, s.add(line, true))
}

func (s *splitter) takeMarker(line []byte) error {
	if s.part.hasContent || s.section != beforeItems {
		if err := s.endDocument(); err != nil {
			return err
		}
	}
	after := bytes.TrimSpace(line[len("---"):])
	if line[0] == '.' {
		line = nil
	}
	return s.add(line, len(after) > 0 && after[0] != '#')
}

func (s *splitter) takeFlowLine(line []byte) error {
	switch string(line) {
	case "  }, {":
		return cmp.Or(s.endItem("  }"), s.add([]byte("- {"), true))
	case "  }],":
		return cmp.Or(s.endItems("  }"), s.add([]byte("{"), true))
	}
	return s.add(line, true)
}

// add refuses a part that would take too much memory to parse.
func (s *splitter) add(line []byte, isContent bool) error {
	p := &s.part
	if len(p.text) == 0 {
		p.start = s.read
	}
	p.text = append(append(p.text, line...), '\n')
	p.hasContent = p.hasContent || isContent
	p.values += possibleValues(line)
	switch {
	case len(p.text) > limits.MaxBytes:
		return s.oversize(limits.ErrTooLarge)
	case p.values > limits.MaxValues:
		return s.oversize(limits.ErrTooManyValues)
	}
	return nil
}

// possibleValues counts the marks after which a value can start, even in what looks like a comment or a text,
// since only a parser can be sure of that. A key costs the parser as much as a value, and so counts as one.
func possibleValues(line []byte) (values int) {
	for i := 0; i < len(line); i++ {
		c, isSpaced := line[i], i+1 == len(line) || line[i+1] == ' '
		switch {
		case isSpaced && (c == ':' || c == '?'):
			values += 2
		case c == ',' || c == '[' || c == '{' || isSpaced && c == '-':
			values++
			i++ // a value takes two bytes or more, so that a text of nothing but commas is not too many
		}
	}
	return values
}

// beginItems writes what comes before them. The ending closes whatever the part has left open.
func (s *splitter) beginItems(l layout, indent int, ending string) error {
	s.section, s.layout, s.indent, s.items = inItems, l, indent, 0
	head, err := s.parsePart(ending, false)
	if l == bareItems || err != nil {
		s.text = append(s.text, '[')
		return err
	}
	if head.Kind != Object {
		return Faults{head.Fault("found "+head.Describe()+" before the key items", fixForYAML(""))}
	}
	s.reach(head.Place)
	s.text = append(s.text, '{')
	for _, m := range head.Members {
		if m.Key != "items" || m.Value.Kind != Null {
			s.writeMember(m)
			s.text = append(s.text, ',')
		}
	}
	s.text = append(s.text, `"items":[`...)
	return nil
}

func (s *splitter) endItem(ending string) error {
	sequence, err := s.parsePart(ending, true)
	if err != nil {
		return err
	}
	for _, item := range sequence.Elements {
		if s.items > 0 {
			s.text = append(s.text, ',')
		}
		s.items++
		s.write(item, false)
	}
	return nil
}

func (s *splitter) endItems(ending string) error {
	err := s.endItem(ending)
	if err == nil {
		s.text = append(s.text, ']')
	}
	s.section = afterItems
	return err
}

func (s *splitter) endDocument() error {
	if s.section == inItems {
		if err := s.endItems(""); err != nil {
			return err
		}
	}
	rest, err := s.parsePart("", false)
	switch {
	case err != nil:
		return err
	case s.section != afterItems:
		s.write(rest, true)
	case rest.Kind != Object && rest.Kind != Null:
		return Faults{rest.Fault("found "+rest.Describe()+" after the items", fixForYAML(""))}
	case s.layout != bareItems:
		for _, m := range rest.Members {
			s.text = append(s.text, ',')
			s.writeMember(m)
		}
		s.text = append(s.text, '}')
	}
	s.text = append(s.text, ' ')
	s.section = beforeItems
	clear(s.anchors)
	return nil
}

// parsePart returns the value of the current part, which is null if there is none, and starts the next.
func (s *splitter) parsePart(ending string, isItem bool) (*Value, error) {
	text, start := string(s.part.text)+ending, s.part.start
	s.part = part{text: s.part.text[:0]}
	standIns := s.standInsFor(text)
	if standIns != "" {
		text, start = withStandIns(text, standIns, isItem), start-1
	}
	y := &yamlText{origin: s.origin.plus(start, 0), allowance: &s.allowance, anchors: s.anchors}
	documents, faults := y.parse(text)
	switch {
	case faults != nil:
		if strings.Contains(text, "{{") && faults[0].Fix == fixForYAML("") {
			faults[0].Fix += "; if this is a template, render it first"
		}
		return nil, faults
	case len(documents) == 0:
		return &Value{}, nil
	}
	v := documents[len(documents)-1] // any others are empty
	if standIns != "" && isItem {
		v.Elements = v.Elements[1:]
	} else if standIns != "" {
		v.Members = v.Members[1:]
	}
	return v, nil
}

// A parser knows only the anchors of its own text. So a part that may refer to
// earlier ones is given a first line with a stand-in for each.
const standInTag = "!earlier"

func (s *splitter) standInsFor(text string) string {
	var standIns strings.Builder
	seen := map[string]bool{}
	for i := strings.IndexByte(text, '*'); i >= 0 && len(s.anchors) > 0; i = strings.IndexByte(text, '*') {
		text = text[i+1:]
		name := text[:max(0, strings.IndexAny(text, " \t\n,[]{}*"))]
		if s.anchors[name] != nil && !seen[name] {
			seen[name] = true
			standIns.WriteString("&" + name + " " + standInTag + " x, ")
		}
	}
	return standIns.String()
}

func withStandIns(text, standIns string, isItem bool) string {
	if isItem {
		return text[:strings.IndexByte(text, '-')] + "- [" + standIns + "]\n" + text
	}
	return "earlier: [" + standIns + "]\n" + text
}
