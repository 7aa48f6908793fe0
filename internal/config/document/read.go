// Package document reads JSON and YAML, and keeps the line and column of every value for error messages.
//
// For a configuration file, start at [Read], which returns a tree of values. A [Finder] then picks the
// wanted document out of a manifest, and [Decode] fills a struct from it.
//
// For a file too large to hold in memory, such as a cluster dump, start at [YAMLToJSON], which streams.
// Both ways share [UTF8], [IsJSON], the YAML parser with its limits, and the wording of a [Fault].
package document

import (
	"crypto/sha256"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// MaxSize is the most bytes that [Read] accepts, which is also the most that a ConfigMap holds.
	MaxSize = 1 << 20
	// maxDepth keeps the parsers, which recurse, within a small stack.
	maxDepth = 100
)

// UTF8 returns r as UTF-8 without a byte order mark. UTF-16 is recognized by its mark.
func UTF8(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// IsJSON reports whether a file that starts with these bytes is JSON rather than YAML.
//
// JSON opens with { or [{ and then a quoted key. An unquoted key means YAML's flow style, unless it starts outside
// ASCII: that is a curly quote or a no-break space pasted into JSON, which YAML would accept as part of the key.
func IsJSON(start []byte) bool {
	return regexp.MustCompile(`^\s*(\[\s*)?(\{\s*(["}\]]|[^[:ascii:]]|$)|]|$)`).Match(start)
}

// Read returns the documents in a JSON or YAML file, leaving out empty ones. The name is used in messages.
// A mistake in the file is returned as [Faults].
func Read(name string, r io.Reader) ([]*Value, error) {
	text, err := io.ReadAll(io.LimitReader(UTF8(r), MaxSize+1))
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", name, err)
	}
	if len(text) > MaxSize {
		return nil, Faults{{File: name, Cause: "it can be 1 MiB at most", Fix: FixWrongFile}}
	}
	documents, faults := parse(Place{File: name}, string(text), &expansionLimit{})
	return documents, faults.Err()
}

// parseEmbedded reads the documents inside a string, such as the value of a key in a ConfigMap.
// Positions in a YAML literal block are those of the outer file. In any other string they count from its start.
func (v *Value) parseEmbedded(key string) ([]*Value, Faults) {
	if v.Kind != String {
		return nil, nil
	}
	faults := v.expansion.add(v.Place, embeddedOverhead+len(v.Text))
	if faults != nil {
		return nil, faults
	}
	if v.blockOrigin != nil {
		return parse(*v.blockOrigin, v.Text, v.expansion)
	}
	origin := Place{File: fmt.Sprintf("%s (the value of %q)", v.File, key)}
	return parse(origin, v.Text, v.expansion)
}

// parse adds the origin's line and column to every position in the text.
func parse(origin Place, text string, expansion *expansionLimit) (documents []*Value, faults Faults) {
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	uncommented := withoutComments(text)
	content := strings.TrimSpace(uncommented)
	if content == "" {
		return nil, nil
	}
	if IsJSON([]byte(content)) {
		documents, faults = parseJSON(origin, uncommented, expansion)
	} else {
		parser := &yamlParser{origin: origin, expansion: expansion}
		documents, faults = parser.parse(text)
	}
	documents = slices.DeleteFunc(documents, func(v *Value) bool { return v.Kind == Null })
	return documents, withTemplateHint(faults, text)
}

// An expansionLimit guards against alias bombs. It counts the bytes that one file's aliases and embedded documents expand to.
type expansionLimit struct{ used int }

const (
	maxExpansion     = 4 * MaxSize
	valueOverhead    = 64   // counted for each value that an alias expands to
	embeddedOverhead = 1024 // counted for each embedded document
)

func (e *expansionLimit) add(at Place, size int) Faults {
	e.used += size
	if e.used > maxExpansion {
		return Faults{at.Fault("aliases and inner documents can stand for 4 MiB at most", FixWrongFile)}
	}
	return nil
}

// Digest returns a short name for a text, such as "sha256:9f86d081884c7d65".
func Digest(text []byte) string {
	sum := sha256.Sum256(text)
	return fmt.Sprintf("sha256:%x", sum[:8])
}
