// Package dump reads API objects from files, such as kubectl get and helm template
// write, and writes snapshots. Start at [Read] and at [Writer].
package dump

import (
	"bufio"
	"compress/gzip"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/berth-scheduler/berth/internal/config/textfile"
	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/kube/limits"
)

// Options say where objects go, and how they are read.
type Options struct {
	// Sink gets each object, in the order of the files.
	Sink func(kinds.Object)
	// Stdin is read for the path "-".
	Stdin io.Reader
	// Namespace is for the objects that need one and state none.
	Namespace string
}

// A Summary is what the files say besides their objects.
type Summary struct {
	inventory.Coverage
	// Skipped counts, by kind, the objects that scheduling has no use for.
	Skipped map[string]int
}

type reader struct {
	Options
	Summary
	kinds                 map[string]kinds.Kind
	strict, lenient, lean json.Options
	remarked              map[string]bool
	peeker                jsontext.Decoder
	generated             int // names
}

// Read takes files, folders and "-". It holds only a few hundred items of a list at a time.
func Read(paths []string, options Options) (Summary, error) {
	r := &reader{Options: options, kinds: map[string]kinds.Kind{}, remarked: map[string]bool{}, lenient: limits.Amounts()}
	r.Skipped, r.strict = map[string]int{}, json.JoinOptions(r.lenient, json.RejectUnknownMembers(true))
	r.lean = withoutEnvironment(r.strict)
	for _, k := range kinds.All() {
		r.kinds[k.Kind] = k
	}
	for _, path := range paths {
		if err := r.readPath(path); err != nil {
			return Summary{}, err
		}
	}
	return r.Summary, nil
}

// remark records a gap, unless there has been one about the same.
func (r *reader) remark(about string, decisive bool, format string, args ...any) {
	if !r.remarked[about] {
		r.remarked[about], r.Gaps = true, append(r.Gaps, inventory.Gap{Text: fmt.Sprintf(format, args...), Decisive: decisive})
	}
}

func (r *reader) readPath(path string) error {
	if path == "-" {
		return r.readStream("standard input", r.Stdin)
	}
	info, err := os.Stat(path)
	if err != nil {
		return fmt.Errorf("cannot read the input: %w", err)
	}
	if !info.IsDir() {
		return r.readFile(path)
	}
	files := 0
	err = fs.WalkDir(os.DirFS(path), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return fmt.Errorf("cannot read the folder %s: %w", path, err)
		case name != "." && strings.HasPrefix(entry.Name(), ".") && entry.IsDir():
			return fs.SkipDir
		case entry.IsDir() || strings.HasPrefix(entry.Name(), ".") ||
			!slices.Contains([]string{".json", ".yaml", ".yml"}, filepath.Ext(strings.TrimSuffix(strings.ToLower(name), ".gz"))):
			return nil
		}
		files++
		return r.readFile(filepath.Join(path, name))
	})
	if err == nil && files == 0 {
		return fmt.Errorf("the folder %s has no file that ends in .json, .yaml or .yml; name the files themselves", path)
	}
	return err
}

func (r *reader) readFile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("cannot read the input: %w", err)
	}
	defer file.Close()
	return r.readStream(path, file)
}

func (r *reader) readStream(name string, stream io.Reader) error {
	raw := bufio.NewReaderSize(stream, bufferSize)
	stream = raw
	if start, _ := raw.Peek(2); string(start) == "\x1f\x8b" { // any error comes again with the next read
		unzipped, err := gzip.NewReader(raw)
		if err != nil {
			return fmt.Errorf("cannot read %s: %w", name, err)
		}
		stream = unzipped
	}
	f := &file{reader: r, name: name}
	if err := f.read(textfile.Decode(stream)); err != nil {
		return err
	}
	if f.documents == 0 {
		r.remark(name, true, "%s is empty; check the command that wrote it", name)
	}
	return nil
}
