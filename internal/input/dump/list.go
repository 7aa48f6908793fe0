package dump

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/kube/limits"
)

// A list is a document that is being read. It may turn out to be a single object: that is
// known only from its kind, which kubectl writes after the items.
type list struct {
	*file
	rest     item // the document without its items
	restLine int  // the line on which rest ends so far
	keys     map[string]bool
	typeMeta metav1.TypeMeta
	hasItems bool

	untyped         []item // items that state no type, and wait for the list's kind
	withoutMetadata int    // how many of those have no metadata
}

// readDocument reads an object, a list or an array.
func (f *file) readDocument(s *scanner) error {
	l := &list{file: f, keys: map[string]bool{}}
	switch s.PeekKind() {
	case '{':
		f.documents++
		return l.readObject(s)
	case '[':
		f.documents++
		if err := l.readItems(s); err != nil {
			return err
		}
		return l.readUntyped()
	}
	it, err := s.item(noIndex)
	if err != nil || it.text.Kind() == 'n' {
		return err
	}
	return f.readItem(it, metav1.TypeMeta{})
}

func (l *list) readObject(s *scanner) error {
	if _, err := s.token(); err != nil {
		return err
	}
	l.rest = item{text: jsontext.Value("{"), file: l.name, line: s.line(), index: noIndex}
	l.restLine = s.line()
	for s.PeekKind() != '}' {
		if err := l.readMember(s); err != nil {
			return err
		}
	}
	if _, err := s.token(); err != nil {
		return err
	}
	l.rest.text = append(bytes.TrimSuffix(l.rest.text, []byte{','}), '}')
	if l.keys["items"] && l.typeMeta.Kind == "" && l.implied.Kind != "" {
		l.typeMeta = metav1.TypeMeta{APIVersion: l.implied.APIVersion, Kind: l.implied.Kind + "List"}
		return l.end()
	}
	if !l.hasItems {
		return l.readItem(l.rest, l.implied)
	}
	return l.end()
}

func (l *list) readMember(s *scanner) error {
	token, err := s.token()
	if err != nil {
		return err
	}
	key := token.String()
	if l.keys[key] {
		return s.place(s.line()).Fault(fmt.Sprintf("the key %.40q comes twice", key), "put a line of --- between objects")
	}
	l.keys[key] = true
	if key == "items" && s.PeekKind() == '[' && (!l.keys["kind"] || l.isList()) {
		l.hasItems = true
		return l.readItems(s)
	}

	value, err := s.item(noIndex)
	if err != nil {
		return err
	}
	l.rest.text = append(l.rest.text, strings.Repeat("\n", value.line-l.restLine)...) // so that errors name the right line
	l.rest.text, _ = jsontext.AppendQuote(l.rest.text, key)                           // the scanner has checked that it is UTF-8
	l.rest.text = append(l.rest.text, ':')
	l.rest.text = append(l.rest.text, value.text...)
	l.rest.text = append(l.rest.text, ',')
	l.restLine = s.line()
	if len(l.rest.text) > limits.MaxBytes {
		return l.rest.overLimit(limits.ErrTooLarge)
	}
	if len(l.keys) > limits.MaxValues {
		return l.rest.overLimit(limits.ErrTooManyValues)
	}
	switch key {
	case "kind":
		l.typeMeta.Kind = unquoted(value.text)
	case "apiVersion":
		l.typeMeta.APIVersion = unquoted(value.text)
	}
	return nil
}

func (l *list) isList() bool { return strings.HasSuffix(l.typeMeta.Kind, "List") }

func (l *list) itemType() metav1.TypeMeta {
	if l.typeMeta.Kind == "" && l.implied.Kind != "" {
		return l.implied
	}
	return metav1.TypeMeta{APIVersion: l.typeMeta.APIVersion, Kind: strings.TrimSuffix(l.typeMeta.Kind, "List")}
}

func (l *list) readItems(s *scanner) error {
	if _, err := s.token(); err != nil {
		return err
	}
	decoder := &parallelDecoder{file: l.file}
	var scanErr error
	for index := 0; scanErr == nil && s.PeekKind() != ']'; index++ {
		scanErr = l.scanItem(s, index, decoder)
	}
	decodeErr := decoder.flush(0)
	if err := cmp.Or(decodeErr, scanErr); err != nil { // the decoder's items come earlier in the file
		return err
	}
	_, err := s.token()
	return err
}

// scanItem gives the next item to the decoder, or keeps it until its type is known.
func (l *list) scanItem(s *scanner, index int, decoder *parallelDecoder) error {
	it, err := s.item(index)
	if err != nil {
		return err
	}
	t := typeWithDefaults(l.typeOf(it.text), l.itemType())
	if t.Kind != "" && t.APIVersion != "" && it.text.Kind() == '{' {
		return decoder.add(it, t)
	}
	// An item without metadata is no API object but part of one, so it counts against the limit for one object.
	if !bytes.Contains(it.text, []byte(`"metadata"`)) {
		l.withoutMetadata++
	}
	if l.withoutMetadata > limits.MaxValues {
		return it.overLimit(limits.ErrTooManyValues)
	}
	it.text = bytes.Clone(it.text)
	l.untyped = append(l.untyped, it)
	return nil
}

func (l *list) readUntyped() error {
	for _, it := range l.untyped {
		if err := l.readItem(it, l.itemType()); err != nil {
			return err
		}
	}
	return nil
}

// end finishes a document that has items.
func (l *list) end() error {
	if l.typeMeta.Kind == "" {
		return l.rest.fault("the list has no kind, which kubectl writes last; if the file is cut short, write it again")
	}
	if !l.isList() {
		return l.readItem(l.rest, metav1.TypeMeta{})
	}
	var rest struct {
		Metadata metav1.ListMeta `json:"metadata"`
		Snapshot *snapshotInfo   `json:"snapshot"`
	}
	if err := json.Unmarshal(l.rest.text, &rest); err != nil {
		return l.rest.describe("the list", err)
	}
	if rest.Metadata.Continue != "" {
		l.addGap(l.name, true, l.name+" has only the first page of a list")
	}
	if rest.Snapshot != nil {
		if err := l.readSnapshotInfo(rest.Snapshot); err != nil {
			return err
		}
	}
	return l.readUntyped()
}

func (l *list) readSnapshotInfo(info *snapshotInfo) error {
	if info.Version < 1 || info.Version > formatVersion {
		return l.rest.fault("the snapshot has the format %d, and this berth reads up to %d; upgrade berth", info.Version, formatVersion)
	}
	l.Listed = true
	if info.Version == 1 {
		l.Unread = []string{"HorizontalPodAutoscaler", "ResourceQuota", "NodeMetrics", "PodMetrics"}
		for _, kind := range kinds.PodGroups() {
			l.Unread = append(l.Unread, string(kind))
		}
	}
	l.Release = info.Release
	l.Forbidden = info.Forbidden
	l.Unserved = info.Unserved
	l.Omitted.Fields = append(l.Omitted.Fields, info.Omitted.Fields...)
	l.Omitted.Annotations = append(l.Omitted.Annotations, info.Omitted.Annotations...)
	return nil
}
