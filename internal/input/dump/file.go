package dump

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/internal/config/document"
	"github.com/berth-scheduler/berth/internal/kube/limits"
)

const bufferSize = 64 << 10

// A file is a stream of JSON documents, of YAML documents, or of JSON followed by YAML.
type file struct {
	*reader
	name      string
	documents int // read so far
	nesting   int // of lists inside lists
	// implied is the type of the objects that state none, where a file's place in a support bundle tells it.
	implied metav1.TypeMeta
}

func (f *file) read(text io.Reader) error {
	buffered := bufio.NewReaderSize(text, bufferSize)
	start, _ := buffered.Peek(4096) // any error comes again with the next read
	s := newScanner(f.name, buffered, 1)
	if document.IsJSON(start) {
		for s.PeekKind() == '{' || s.PeekKind() == '[' {
			if err := f.readDocument(s); err != nil {
				return err
			}
		}
	}
	if err := s.readError(); err != nil {
		return err
	}
	return f.readYAML(s.unread(), s.line())
}

func (f *file) readYAML(text io.Reader, firstLine int) error {
	converted := document.YAMLToJSON(document.Place{File: f.name, Line: firstLine - 1}, text)
	defer func() { _ = converted.Close() }() // ends the goroutine that writes to it
	s := newScanner(f.name, converted, firstLine)
	for s.PeekKind() != 0 {
		if err := f.readDocument(s); err != nil {
			return err
		}
	}
	return s.readError()
}

// A scanner is a JSON decoder that knows its line.
type scanner struct {
	*jsontext.Decoder
	name   string
	source *lineCounter
}

// A lineCounter is the source of a scanner. The JSON decoder buffers each value whole, so this
// also fails once it has been read more than [limits.MaxBytes] past the end of the last value.
type lineCounter struct {
	io.Reader
	line     int
	err      error // kept, because PeekKind discards errors
	read     int64 // bytes given to the decoder
	consumed int64 // bytes up to the end of the last value or token
}

func (c *lineCounter) Read(p []byte) (n int, _ error) {
	if c.err == nil && c.read-c.consumed > limits.MaxBytes {
		c.err = limits.ErrTooLarge
	}
	if c.err == nil {
		n, c.err = c.Reader.Read(p)
		c.line += linesIn(p[:n])
		c.read += int64(n)
	}
	return n, c.err
}

func linesIn(text []byte) int { return bytes.Count(text, []byte{'\n'}) }

func newScanner(name string, text io.Reader, line int) *scanner {
	source := &lineCounter{Reader: text, line: line}
	decoder := jsontext.NewDecoder(source, jsontext.AllowDuplicateNames(true)) // they are refused later, with a better message
	return &scanner{Decoder: decoder, name: name, source: source}
}

// unread returns the input that the decoder has not consumed.
func (s *scanner) unread() io.Reader {
	buffered := bytes.NewReader(s.UnreadBuffer())
	if s.source.err != nil {
		return buffered
	}
	return io.MultiReader(buffered, s.source.Reader)
}

// line returns the line on which the last value or token ended.
func (s *scanner) line() int { return s.source.line - linesIn(s.UnreadBuffer()) }

// item reads a value. Its text is valid until the next read.
func (s *scanner) item(index int) (item, error) {
	text, err := s.ReadValue()
	if err != nil {
		return item{}, s.describe(err)
	}
	s.source.consumed = s.InputOffset()
	return item{text: text, file: s.name, line: s.line() - linesIn(text), index: index}, nil
}

func (s *scanner) token() (jsontext.Token, error) {
	token, err := s.ReadToken()
	if err != nil {
		return token, s.describe(err)
	}
	s.source.consumed = s.InputOffset()
	return token, nil
}

// readError returns any error from the source that PeekKind has discarded.
func (s *scanner) readError() error {
	err := s.source.err
	if err != nil && !errors.Is(err, io.EOF) {
		return s.describe(err)
	}
	return nil
}

func (s *scanner) place(line int) document.Place { return document.Place{File: s.name, Line: line} }

// describe adds the position and advice to an error from the decoder.
func (s *scanner) describe(err error) error {
	syntax, isSyntax := errors.AsType[*jsontext.SyntacticError](err)
	faults, isYAML := errors.AsType[document.Faults](err)
	switch {
	case isYAML:
		return faults
	case errors.Is(err, limits.ErrTooLarge):
		return s.place(s.line()).Fault(limits.ErrTooLarge.Error(), document.FixWrongFile)
	case errors.Is(err, io.ErrUnexpectedEOF):
		return s.place(s.source.line).Fault("the file is cut short", "write it again")
	case !isSyntax:
		return fmt.Errorf("cannot read %s: %w", s.name, err)
	}
	unread := s.UnreadBuffer()
	offset := max(0, int(syntax.ByteOffset-s.InputOffset()))
	line := s.line() + linesIn(unread[:min(offset, len(unread))])
	return s.place(line).InvalidJSON(syntax.Err.Error())
}
