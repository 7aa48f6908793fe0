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

// YAMLToJSON converts YAML documents to a stream of JSON values, holding only one item of a List in memory at a time.
// Each key stays on its line, so that a later error can point into the YAML. The text starts on the line after origin's.
// A mistake in the text comes back from Read as [Faults]. The caller must close the result.
//
// A key that is repeated at the top of a document is repeated in the JSON, since it usually means that
// a --- is missing. Further down, the last one wins.
func YAMLToJSON(origin Place, text io.Reader) io.ReadCloser {
	r, w := io.Pipe()
	s := &splitter{
		jsonWriter: jsonWriter{line: origin.Line + 1, lastKeyWins: true},
		origin:     origin,
		out:        w,
		marker:     regexp.MustCompile(`^(---|\.\.\.)(\s|$)`),
		itemsKey:   regexp.MustCompile(`^items:(\s+#.*|\s*)$`),
		anchors:    map[string]*yaml.Node{},
	}
	go func() { w.CloseWithError(s.run(text)) }()
	return r
}

// A splitter cuts each YAML document into chunks, and parses each by itself: the lines before the items, each item,
// and the lines after the items. Parsing a List whole would take 40 times its size in memory.
type splitter struct {
	jsonWriter
	origin    Place
	out       io.Writer
	expansion expansionLimit
	linesRead int
	chunk     chunk

	marker, itemsKey *regexp.Regexp

	// These describe the current document.
	section    section
	layout     layout
	dashIndent int // of its items
	items      int // written so far
	anchors    map[string]*yaml.Node
}

// A section is how far the splitter is through a document.
type section int

const (
	beforeItems section = iota
	atItemsKey          // the next line shows whether the value of "items:" is a sequence
	inItems
	afterItems
)

// A layout is the way in which a document holds its items.
type layout int

const (
	blockItems layout = iota // as kubectl -o yaml writes them
	flowItems                // as kubectl -o kyaml writes them
	bareItems                // the whole document is a sequence
)

// A chunk is the lines that have been read but not yet parsed.
type chunk struct {
	text       []byte
	start      int  // the number of lines before it
	hasContent bool // other than comments, directives and ---
	values     int  // an estimate, from possibleValues
}

const bufferSize = 64 << 10

// run writes the JSON, or as much of it as comes before a fault.
func (s *splitter) run(text io.Reader) error {
	lines := bufio.NewScanner(text)
	lines.Buffer(make([]byte, bufferSize), limits.MaxBytes)
	lines.Split(lineSplitter())
	var err error
	for err == nil && lines.Scan() {
		err = s.readLine(lines.Bytes())
		s.linesRead++
		if err == nil && len(s.text) >= bufferSize {
			err = s.flush()
		}
	}
	err = cmp.Or(lines.Err(), err) // a read error comes first, since it can cause a syntax error
	if errors.Is(err, bufio.ErrTooLong) {
		err = s.overLimit(limits.ErrTooLarge)
	}
	if err == nil {
		err = s.endDocument()
	}
	flushErr := s.flush()
	return cmp.Or(flushErr, err)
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

func (s *splitter) overLimit(cause error) error {
	return Faults{s.origin.plus(s.chunk.start+1, 1).Fault(cause.Error(), FixWrongFile)}
}

// readLine ends the current chunk if the line starts another, and then adds the line.
func (s *splitter) readLine(line []byte) error {
	content := bytes.TrimLeft(line, " ")
	indent := len(line) - len(content)
	switch {
	case len(bytes.TrimSpace(content)) == 0, content[0] == '#', line[0] == '%' && !s.chunk.hasContent:
		return s.add(line, false)
	case bytes.HasPrefix(line, []byte("==== START logs for ")):
		const fix = "run kubectl cluster-info dump with --output-directory, and name that folder"
		return Faults{s.origin.plus(s.linesRead+1, 1).Fault("there are logs among the objects", fix)}
	case indent == 0 && s.marker.Match(line):
		return s.readMarker(line)
	case s.section == inItems && s.layout == flowItems:
		return s.readFlowLine(line)
	case s.section == beforeItems && string(line) == "  items: [{":
		if err := s.beginItems(flowItems, indent, "items: null}"); err != nil {
			return err
		}
		return s.add([]byte("- {"), true)
	}
	return s.readBlockLine(line, indent)
}

func (s *splitter) readBlockLine(line []byte, indent int) error {
	content := line[indent:]
	isDash := bytes.HasPrefix(content, []byte("- ")) || string(content) == "-"
	var err error
	switch {
	case s.section == inItems && isDash && indent == s.dashIndent:
		err = s.endItem("")
	case s.section == inItems && indent == 0 && s.layout == blockItems && line[0] != '\t': // a tab is a mistake inside the item
		err = s.endItems("")
	case s.section == atItemsKey && isDash:
		err = s.beginItems(blockItems, indent, "")
	case s.section == beforeItems && isDash && !s.chunk.hasContent:
		err = s.beginItems(bareItems, indent, "")
	case s.section < inItems && indent == 0 && s.itemsKey.Match(line):
		s.section = atItemsKey
	case s.section == atItemsKey:
		s.section = beforeItems
	}
	if err != nil {
		return err
	}
	return s.add(line, true)
}

// readFlowLine rewrites each item of kubectl's KYAML as a sequence of one, and the keys after the items as an object.
func (s *splitter) readFlowLine(line []byte) error {
	var err error
	switch string(line) {
	case "  }, {":
		err = s.endItem("  }")
		line = []byte("- {")
	case "  }],":
		err = s.endItems("  }")
		line = []byte("{")
	}
	if err != nil {
		return err
	}
	return s.add(line, true)
}

// readMarker takes a line that starts with three dashes or three dots.
func (s *splitter) readMarker(line []byte) error {
	if s.chunk.hasContent || s.section != beforeItems {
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

// add appends a line to the chunk. It fails if the chunk would take too much memory to parse.
func (s *splitter) add(line []byte, isContent bool) error {
	c := &s.chunk
	if len(c.text) == 0 {
		c.start = s.linesRead
	}
	c.text = append(c.text, line...)
	c.text = append(c.text, '\n')
	c.hasContent = c.hasContent || isContent
	c.values += possibleValues(line)
	switch {
	case len(c.text) > limits.MaxBytes:
		return s.overLimit(limits.ErrTooLarge)
	case c.values > limits.MaxValues:
		return s.overLimit(limits.ErrTooManyValues)
	}
	return nil
}

// possibleValues counts the punctuation that can start a value. That includes what seems to be inside a comment
// or a string, since only a parser can tell. A key takes as much memory as a value, and so counts as one.
func possibleValues(line []byte) (values int) {
	for i := 0; i < len(line); i++ {
		c := line[i]
		beforeSpace := i+1 == len(line) || line[i+1] == ' '
		switch {
		case beforeSpace && (c == ':' || c == '?'):
			values += 2
		case c == ',' || c == '[' || c == '{' || beforeSpace && c == '-':
			values++
			i++ // a value takes at least two bytes, so a run of commas, as in a CSV file, counts by half
		}
	}
	return values
}

// beginItems writes the keys that come before the items. The suffix closes any brace that the chunk has left open.
func (s *splitter) beginItems(l layout, dashIndent int, suffix string) error {
	s.section = inItems
	s.layout = l
	s.dashIndent = dashIndent
	s.items = 0
	head, err := s.parseChunk(suffix, false)
	if l == bareItems || err != nil {
		s.write("[")
		return err
	}
	if head.Kind != Object {
		return Faults{head.Fault("found "+head.describe()+" before the key items", fixYAML)}
	}
	s.advanceTo(head.Place)
	s.write("{")
	for _, m := range head.Members {
		if m.Key != "items" || m.Value.Kind != Null {
			s.writeMember(m)
			s.write(",")
		}
	}
	s.write(`"items":[`)
	return nil
}

func (s *splitter) endItem(suffix string) error {
	sequence, err := s.parseChunk(suffix, true)
	if err != nil {
		return err
	}
	for _, item := range sequence.Elements {
		if s.items > 0 {
			s.write(",")
		}
		s.items++
		s.writeValue(item)
	}
	return nil
}

func (s *splitter) endItems(suffix string) error {
	if err := s.endItem(suffix); err != nil {
		return err
	}
	s.write("]")
	s.section = afterItems
	return nil
}

func (s *splitter) endDocument() error {
	if s.section == inItems {
		if err := s.endItems(""); err != nil {
			return err
		}
	}
	rest, err := s.parseChunk("", false)
	switch {
	case err != nil:
		return err
	case s.section != afterItems && rest.Kind == Object:
		s.advanceTo(rest.Place)
		s.writeObject(rest.Members) // with any repeated keys
	case s.section != afterItems:
		s.writeValue(rest)
	case rest.Kind != Object && rest.Kind != Null:
		return Faults{rest.Fault("found "+rest.describe()+" after the items", fixYAML)}
	case s.layout != bareItems:
		for _, m := range rest.Members {
			s.write(",")
			s.writeMember(m)
		}
		s.write("}")
	}
	s.write(" ")
	s.section = beforeItems
	clear(s.anchors)
	return nil
}

// parseChunk returns the value of the current chunk, which is null if it is empty, and starts the next chunk.
func (s *splitter) parseChunk(suffix string, isItem bool) (*Value, error) {
	text := string(s.chunk.text) + suffix
	start := s.chunk.start
	s.chunk = chunk{text: s.chunk.text[:0]}
	placeholders := s.placeholdersFor(text)
	if placeholders != "" {
		text = withPlaceholders(text, placeholders, isItem)
		start--
	}
	parser := &yamlParser{origin: s.origin.plus(start, 0), expansion: &s.expansion, anchors: s.anchors}
	documents, faults := parser.parse(text)
	if faults != nil {
		return nil, withTemplateHint(faults, text)
	}
	if len(documents) == 0 {
		return &Value{}, nil
	}
	v := documents[len(documents)-1] // any others are empty
	switch {
	case placeholders != "" && isItem:
		v.Elements = v.Elements[1:]
	case placeholders != "":
		v.Members = v.Members[1:]
	}
	return v, nil
}

// The YAML library refuses an alias whose anchor is in an earlier chunk. So the chunk gets an extra first line that defines
// each such anchor as a placeholder with this tag, which [yamlParser.value] replaces by the real node.
const placeholderTag = "!earlier"

func (s *splitter) placeholdersFor(text string) string {
	if len(s.anchors) == 0 {
		return ""
	}
	var placeholders strings.Builder
	seen := map[string]bool{}
	for {
		_, afterStar, found := strings.Cut(text, "*")
		if !found {
			return placeholders.String()
		}
		text = afterStar
		name := text[:max(0, strings.IndexAny(text, " \t\n,[]{}*"))]
		if s.anchors[name] != nil && !seen[name] {
			seen[name] = true
			placeholders.WriteString("&" + name + " " + placeholderTag + " x, ")
		}
	}
}

func withPlaceholders(text, placeholders string, isItem bool) string {
	if isItem {
		indent, _, _ := strings.Cut(text, "-")
		return indent + "- [" + placeholders + "]\n" + text
	}
	return "earlier: [" + placeholders + "]\n" + text
}
