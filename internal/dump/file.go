package dump

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/berth-scheduler/berth/internal/document"
)

const (
	bufferSize = 64 << 10
	// maxYAML is far lower than what JSON can be, since a YAML document is parsed whole, into 40 times its size.
	maxYAML = 256 << 20
)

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
	line := s.line()
	rest, err := io.ReadAll(io.LimitReader(io.MultiReader(bytes.NewReader(s.UnreadBuffer()), s.source), maxYAML+1))
	switch {
	case err != nil:
		return s.describe(err)
	case bytes.Contains(rest, []byte("\n==== START logs for ")):
		return fmt.Errorf("%s has logs among its objects; run kubectl cluster-info dump with --output-directory, and name that folder", f.name)
	case len(rest) > maxYAML:
		return fmt.Errorf("%s: YAML can be 256 MiB at most; use kubectl get -o json, or berth snapshot", f.name)
	}
	if rest, err = document.Transcribe(document.Place{File: f.name, Line: line - 1}, string(rest)); err != nil {
		return err
	}
	for s = newScanner(f.name, bytes.NewReader(rest), line); err == nil && s.PeekKind() != 0; {
		err = f.readDocument(s)
	}
	return err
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
}

func (c *lineCounter) Read(p []byte) (n int, _ error) {
	if c.err == nil {
		n, c.err = c.Reader.Read(p)
		c.line += linesIn(p[:n])
	}
	return n, c.err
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
	return item{text, s.name, s.line() - linesIn(text), index}, nil
}

func (s *scanner) token() (jsontext.Token, error) {
	token, err := s.ReadToken()
	if err != nil {
		return token, s.describe(err)
	}
	return token, nil
}

func (s *scanner) describe(err error) error {
	syntax, isSyntax := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("%s, line %d: the file is cut short; write it again", s.name, s.source.line)
	case !isSyntax:
		return fmt.Errorf("cannot read %s: %w", s.name, err)
	}
	unread := s.UnreadBuffer()
	line := s.line() + linesIn(unread[:min(max(0, int(syntax.ByteOffset-s.InputOffset())), len(unread))])
	return fmt.Errorf("%s, line %d: %w; correct the JSON", s.name, line, syntax.Err)
}
