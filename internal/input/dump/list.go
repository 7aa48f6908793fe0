package dump

import (
	"bytes"
	"cmp"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/internal/input/redact"
	"github.com/berth-scheduler/berth/internal/kube/limits"
)

// A list is a document, which is known to be a list only once its kind has been read.
// kubectl writes that after the items.
type list struct {
	*file
	rest     item // the document without its items
	restLine int  // on which that ends so far
	keys     map[string]bool
	implied  metav1.TypeMeta // for items that do not state their type
	waiting  []item          // for that to be known
	nameless int             // of those
	streamed bool
}

// readDocument takes in an object, a list or an array.
func (f *file) readDocument(s *scanner) error {
	l := &list{file: f, keys: map[string]bool{}}
	switch s.PeekKind() {
	case '{':
		f.documents++
		return l.readObject(s)
	case '[':
		f.documents++
		return cmp.Or(l.readItems(s), l.takeWaiting())
	}
	it, err := s.item(noIndex)
	if err != nil || it.text.Kind() == 'n' {
		return err
	}
	return f.take(it, metav1.TypeMeta{})
}

func (l *list) readObject(s *scanner) error {
	if _, err := s.token(); err != nil {
		return err
	}
	l.rest, l.restLine = item{jsontext.Value("{"), l.name, s.line(), noIndex}, s.line()
	for s.PeekKind() != '}' {
		if err := l.readMember(s); err != nil {
			return err
		}
	}
	if _, err := s.token(); err != nil {
		return err
	}
	l.rest.text = append(bytes.TrimSuffix(l.rest.text, []byte{','}), '}')
	if !l.streamed {
		return l.take(l.rest, metav1.TypeMeta{})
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
		return item{file: l.name, line: s.line(), index: noIndex}.fault("the key %.40q comes twice; put a line of --- between objects", key)
	}
	l.keys[key] = true
	if key == "items" && s.PeekKind() == '[' && (!l.keys["kind"] || l.isList()) {
		l.streamed = true
		return l.readItems(s)
	}

	value, err := s.item(noIndex)
	if err != nil {
		return err
	}
	l.rest.text, _ = jsontext.AppendQuote(append(l.rest.text, strings.Repeat("\n", value.line-l.restLine)...), key) // it was read as valid
	l.rest.text, l.restLine = append(append(append(l.rest.text, ':'), value.text...), ','), s.line()
	if len(l.rest.text) > limits.MaxBytes {
		return l.rest.oversize(limits.ErrTooLarge)
	} else if len(l.keys) > limits.MaxValues {
		return l.rest.oversize(limits.ErrTooManyValues)
	}
	switch key {
	case "kind":
		l.implied.Kind = unquoted(value.text)
	case "apiVersion":
		l.implied.APIVersion = unquoted(value.text)
	}
	return nil
}

func (l *list) isList() bool { return strings.HasSuffix(l.implied.Kind, "List") }

func (l *list) itemType() metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: l.implied.APIVersion, Kind: strings.TrimSuffix(l.implied.Kind, "List")}
}

func (l *list) readItems(s *scanner) error {
	ahead := &lookahead{file: l.file}
	_, err := s.token()
	for index := 0; err == nil && s.PeekKind() != ']'; index++ {
		var it item
		if it, err = s.item(index); err != nil {
			break
		}
		if t := orElse(l.typeOf(it.text), l.itemType()); t.Kind != "" && t.APIVersion != "" && it.text.Kind() == '{' {
			err = ahead.add(it, t)
		} else {
			err = l.putOff(it)
		}
	}
	if err = cmp.Or(ahead.advance(0), err); err == nil { // the earlier fault first
		_, err = s.token()
	}
	return err
}

// putOff keeps an item until its type is known. Those without metadata can only be part of some other object, and so count against its limits.
func (l *list) putOff(it item) error {
	if !bytes.Contains(it.text, []byte(`"metadata"`)) {
		l.nameless++
	}
	if l.nameless > limits.MaxValues {
		return it.oversize(limits.ErrTooManyValues)
	}
	it.text = bytes.Clone(it.text)
	l.waiting = append(l.waiting, it)
	return nil
}

func (l *list) takeWaiting() error {
	for _, it := range l.waiting {
		if err := l.take(it, l.itemType()); err != nil {
			return err
		}
	}
	return nil
}

func (l *list) end() error {
	if l.implied.Kind == "" {
		return l.rest.fault("the list has no kind, which kubectl writes last; if the file is cut short, write it again")
	} else if !l.isList() {
		return l.take(l.rest, metav1.TypeMeta{})
	}
	var rest struct {
		Metadata metav1.ListMeta `json:"metadata"`
		Snapshot *header         `json:"snapshot"`
	}
	if err := json.Unmarshal(l.rest.text, &rest); err != nil {
		return l.rest.describe("the list", err)
	}
	if rest.Metadata.Continue != "" {
		l.remark(l.name, true, "%s has only the first page of a list", l.name)
	}
	if h := rest.Snapshot; h != nil && (h.Version < 1 || h.Version > formatVersion) {
		return l.rest.fault("the snapshot has the format %d, and this berth reads up to %d; upgrade berth", h.Version, formatVersion)
	} else if h != nil {
		l.Listed, l.Release, l.Forbidden, l.Unserved = true, h.Release, h.Forbidden, h.Unserved
		l.Omitted = redact.Omitted{Fields: append(l.Omitted.Fields, h.Omitted.Fields...), Annotations: append(l.Omitted.Annotations, h.Omitted.Annotations...)}
	}
	return l.takeWaiting()
}
