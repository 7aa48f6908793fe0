// Package dump reads API objects from files, such as the output of kubectl get and helm template, and writes snapshots.
// Start at [Read] and at [Writer].
//
// Reading streams. YAML is converted to JSON on the way (file.go), each List is cut into items (list.go),
// and each item is decoded and validated (item.go), on several cores if possible (parallel.go).
// Folders and archives are read a file at a time (tree.go), and may hold support bundles (bundle.go).
package dump

import (
	"bufio"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/berth-scheduler/berth/internal/config/document"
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
	// Namespace is given to namespaced objects that have none.
	Namespace string
	// Applying says that the files are manifests to apply, rather than a cluster. As kubectl apply does, the
	// reader then records each object's own text in its last-applied-configuration annotation.
	Applying bool
	// Operators, if set, turn the custom resources that they know into workloads.
	Operators Operators
}

// Operators know which pods some kinds of custom resource make.
type Operators interface {
	Knows(schema.GroupKind) bool
	// Translate takes and returns objects in JSON.
	Translate(custom []byte) (workloads [][]byte, err error)
}

// A Summary is what the files say besides their objects.
type Summary struct {
	inventory.Coverage
	// Skipped counts, by kind, the objects that scheduling has no use for.
	Skipped map[string]int
	// ServiceAccounts are those among the manifests to apply.
	ServiceAccounts []types.NamespacedName
	// Custom are the custom resources that the Operators know, in JSON.
	Custom [][]byte
}

type reader struct {
	Options
	Summary
	kinds map[string]kinds.Kind
	types map[metav1.TypeMeta]kinds.Kind
	// These are options for decoding. The strict ones refuse unknown fields.
	lenient, strict, strictWithoutEnv json.Options

	gapKeys        map[string]bool
	typeDecoder    jsontext.Decoder // reused by typeOf
	generatedNames int
	objects        int // of the kinds that berth reads
	inert          inertKinds
	notInert       int // applied objects of other kinds that may affect pods
}

// Read takes files, folders, tar archives and "-". It holds only a few hundred items of a list at a time.
func Read(paths []string, options Options) (Summary, error) {
	r := newReader(options)
	if options.Applying {
		if err := yaml.UnmarshalStrict(inertYAML, &r.inert); err != nil {
			return Summary{}, fmt.Errorf("cannot read the list of inert kinds: %w", err)
		}
	}
	for _, path := range paths {
		if err := r.readPath(path); err != nil {
			return Summary{}, err
		}
	}
	if options.Applying && r.objects+r.notInert == 0 && len(r.Gaps) > 0 {
		return Summary{}, errors.New("there is nothing to apply: " + r.Gaps[0].Text)
	}
	return r.Summary, nil
}

// ReadValues is [Read] for objects that are part of another document. The defaults are for those without an apiVersion or a kind.
func ReadValues(values []*document.Value, defaults metav1.TypeMeta, options Options) (Summary, error) {
	r := newReader(options)
	for _, v := range values {
		f := &file{reader: r, name: v.File}
		if err := f.readItem(item{text: jsontext.Value(v.JSON()), file: v.File, line: v.Line, index: noIndex}, defaults); err != nil {
			return Summary{}, err
		}
	}
	return r.Summary, nil
}

func newReader(options Options) *reader {
	lenient := limits.Amounts()
	strict := json.JoinOptions(lenient, json.RejectUnknownMembers(true))
	r := &reader{
		Options:          options,
		Summary:          Summary{Skipped: map[string]int{}},
		kinds:            map[string]kinds.Kind{},
		types:            map[metav1.TypeMeta]kinds.Kind{},
		lenient:          lenient,
		strict:           strict,
		strictWithoutEnv: withoutEnvironment(strict),
		gapKeys:          map[string]bool{},
	}
	for _, k := range kinds.All() {
		r.kinds[k.Kind] = k
		for _, version := range slices.Concat(k.APIVersions, k.FileVersions) {
			r.types[metav1.TypeMeta{APIVersion: version, Kind: k.InManifests().Kind}] = k
		}
	}
	return r
}

// addGap records that something in the input was left out. Only the first gap with each key is kept.
func (r *reader) addGap(key string, decisive bool, text string) {
	if !r.gapKeys[key] {
		r.gapKeys[key] = true
		r.Gaps = append(r.Gaps, inventory.Gap{Text: text, Decisive: decisive})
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
	if info.IsDir() {
		return r.readFolder(path)
	}
	return r.readFile(path)
}

func (r *reader) readFile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("cannot read the input: %w", err)
	}
	defer file.Close()
	return r.readStream(path, file)
}

const gzipMagic = "\x1f\x8b"

// unzip returns the stream, decompressed if it is gzipped.
func unzip(name string, stream io.Reader) (*bufio.Reader, error) {
	raw := bufio.NewReader(stream)
	start, _ := raw.Peek(len(gzipMagic)) // any error comes again with the next read
	if string(start) != gzipMagic {
		return raw, nil
	}
	unzipped, err := gzip.NewReader(bufio.NewReaderSize(raw, bufferSize))
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", name, err)
	}
	return bufio.NewReader(unzipped), nil
}

func (r *reader) readStream(name string, stream io.Reader) error {
	content, err := unzip(name, stream)
	if err != nil {
		return err
	}
	if isTar(content) {
		return r.readArchive(name, content)
	}
	f := &file{reader: r, name: name}
	return f.readObjects(content)
}

// readObjects reads a file that is meant to have objects, so that an empty one is a gap.
func (f *file) readObjects(content io.Reader) error {
	if err := f.read(document.UTF8(content)); err != nil {
		return err
	}
	if f.documents == 0 {
		f.addGap(f.name, true, f.name+" is empty; check the command that wrote it")
	}
	return nil
}
