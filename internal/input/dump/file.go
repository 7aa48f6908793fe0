package dump

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/berth-scheduler/berth/internal/config/document"
	"github.com/berth-scheduler/berth/internal/kube/limits"
)

const bufferSize = 64 << 10

// A file is a stream of documents: JSON ones, YAML ones, or the first and then the second.
type file struct {
	*reader
	name      string
	documents int
	nesting   int
}

func (f *file) read(text io.Reader) error {
	// A brace without a quote after it opens YAML's flow style.
	opensJSON := regexp.MustCompile(`^\s*(\[\s*)?(\{\s*["}]|]|\{?\s*$)`)
	buffered := bufio.NewReaderSize(text, bufferSize)
	start, _ := buffered.Peek(4096) // any error comes again with the next read
	s := newScanner(f.name, buffered, 1)
	if opensJSON.Match(start) {
		for kind := s.PeekKind(); kind == '{' || kind == '['; kind = s.PeekKind() {
			if err := f.readDocument(s); err != nil {
				return err
			}
		}
	}
	if err := s.failure(); err != nil {
		return err
	}
	line := s.line()
	rest := document.Transcribe(document.Place{File: f.name, Line: line - 1}, io.MultiReader(bytes.NewReader(s.UnreadBuffer()), s.source.rest()))
	defer func() { _ = rest.Close() }() // which ends the goroutine that writes to it
	for s = newScanner(f.name, rest, line); s.PeekKind() != 0; {
		if err := f.readDocument(s); err != nil {
			return err
		}
	}
	return s.failure()
}

// A scanner is a JSON decoder that knows its line.
type scanner struct {
	*jsontext.Decoder
	name   string
	source *lineCounter
}

type lineCounter struct {
	io.Reader
	line int
	err  error // stays, so that a peek cannot swallow it
	// The decoder holds a value whole, so it gets no more than the largest beyond the end of the last one.
	read, consumed int64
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

// rest returns what has not been read yet.
func (c *lineCounter) rest() io.Reader {
	if c.err != nil {
		return bytes.NewReader(nil)
	}
	return c.Reader
}

func linesIn(text []byte) int { return bytes.Count(text, []byte{'\n'}) }

func newScanner(name string, text io.Reader, line int) *scanner {
	source := &lineCounter{Reader: text, line: line}
	return &scanner{jsontext.NewDecoder(source, jsontext.AllowDuplicateNames(true)), name, source} // those are found later
}

// line is that of the end of what was last read.
func (s *scanner) line() int { return s.source.line - linesIn(s.UnreadBuffer()) }

// item reads a value, whose text lasts until the next read.
func (s *scanner) item(index int) (item, error) {
	text, err := s.ReadValue()
	if err != nil {
		return item{}, s.describe(err)
	}
	s.source.consumed = s.InputOffset()
	return item{text, s.name, s.line() - linesIn(text), index}, nil
}

func (s *scanner) token() (jsontext.Token, error) {
	token, err := s.ReadToken()
	if err != nil {
		return token, s.describe(err)
	}
	s.source.consumed = s.InputOffset()
	return token, nil
}

// failure returns any error that a peek has met in the source.
func (s *scanner) failure() error {
	if err := s.source.err; err != nil && !errors.Is(err, io.EOF) {
		return s.describe(err)
	}
	return nil
}

func (s *scanner) describe(err error) error {
	syntax, isSyntax := errors.AsType[*jsontext.SyntacticError](err)
	faults, isYAML := errors.AsType[document.Faults](err)
	switch {
	case isYAML:
		return faults
	case errors.Is(err, limits.ErrTooLarge):
		return item{file: s.name, line: s.line(), index: noIndex}.oversize(limits.ErrTooLarge)
	case errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("%s, line %d: the file is cut short; write it again", s.name, s.source.line)
	case !isSyntax:
		return fmt.Errorf("cannot read %s: %w", s.name, err)
	}
	unread := s.UnreadBuffer()
	line := s.line() + linesIn(unread[:min(max(0, int(syntax.ByteOffset-s.InputOffset())), len(unread))])
	return fmt.Errorf("%s, line %d: %w; correct the JSON", s.name, line, syntax.Err)
}
