package dump

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/kube/limits"
)

// An item is the text of one object, and its place.
type item struct {
	text  jsontext.Value
	file  string
	line  int
	index int // in its list
}

const noIndex = -1

func (it item) String() string {
	if it.index == noIndex {
		return fmt.Sprintf("%s, line %d", it.file, it.line)
	}
	return fmt.Sprintf("%s, line %d (items[%d])", it.file, it.line, it.index)
}

func (it item) fault(format string, args ...any) error {
	return fmt.Errorf("%s: %s", it, fmt.Sprintf(format, args...))
}

func (it item) oversize(cause error) error {
	return it.fault("%v; check that this is the right file", cause)
}

// at moves the place on to a byte of the text.
func (it item) at(offset int64) item {
	it.line += linesIn(it.text[:min(int(offset), len(it.text))])
	return it
}

// describe words a decoding error for the file's author.
func (it item) describe(what string, err error) error {
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return it.at(syntax.ByteOffset).fault("%s: %.200s: %v", what, syntax.JSONPointer, syntax.Err)
	}
	semantic, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return it.fault("%s: %v", what, err)
	}
	cause := fmt.Sprintf(": %.200v", semantic.Err)
	if semantic.Err == nil && semantic.GoType != nil {
		cause = " must be " + cmp.Or(map[reflect.Kind]string{
			reflect.String: "text; put it in quotes", reflect.Bool: "true or false", reflect.Slice: "a list", reflect.Map: "an object", reflect.Struct: "an object",
		}[semantic.GoType.Kind()], "a number")
	}
	return it.at(semantic.ByteOffset).fault("%s: %.200s%s", what, semantic.JSONPointer, cause)
}

// typeOf reads no further into an object than it must.
func (r *reader) typeOf(text jsontext.Value) (t metav1.TypeMeta) {
	d := &r.peeker
	d.Reset(bytes.NewBuffer(text), jsontext.AllowDuplicateNames(true))
	if opening, _ := d.ReadToken(); opening.Kind() != '{' { // the text has been read once, so there are no errors
		return t
	}
	for d.PeekKind() == '"' && (t.Kind == "" || t.APIVersion == "") {
		key, _ := d.ReadValue()
		value, _ := d.ReadValue()
		switch string(key) {
		case `"kind"`:
			t.Kind = unquoted(value)
		case `"apiVersion"`:
			t.APIVersion = unquoted(value)
		}
	}
	return t
}

// unquoted returns "" for a value that is not text.
func unquoted(value jsontext.Value) string {
	text, _ := jsontext.AppendUnquote(nil, value)
	return string(text)
}

func orElse(own, implied metav1.TypeMeta) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: cmp.Or(own.APIVersion, implied.APIVersion), Kind: cmp.Or(own.Kind, implied.Kind)}
}

func (f *file) take(it item, implied metav1.TypeMeta) error {
	t := orElse(f.typeOf(it.text), implied)
	switch {
	case it.text.Kind() != '{':
		return it.fault("this is not a Kubernetes object; write the file with kubectl get -o json or -o yaml")
	case t.Kind == "" || t.APIVersion == "":
		return it.fault("the object needs both an apiVersion and a kind")
	}
	return f.takeAs(it, t, nil)
}

func (r *reader) kindOf(t metav1.TypeMeta) (_ kinds.Kind, known bool) {
	kind, known := r.kinds[t.Kind]
	return kind, known && (kind.GroupVersionKind == t.GroupVersionKind() || slices.Contains(kind.APIVersions, t.APIVersion))
}

// takeAs decodes the item, unless it is given the object.
func (f *file) takeAs(it item, t metav1.TypeMeta, obj kinds.Object) (err error) {
	kind, known := f.kindOf(t)
	if !known {
		return f.skip(it, t)
	} else if obj == nil {
		if err := limits.Check(it.text); err != nil {
			return it.oversize(err)
		}
		obj = kind.New()
		err = json.Unmarshal(it.text, obj, f.strict)
	}
	unknown, _ := errors.AsType[*json.SemanticError](err)
	if errors.Is(err, json.ErrUnknownName) {
		obj = kind.New()
		err = json.Unmarshal(it.text, obj, f.lenient)
	}
	if obj.GetName() == "" && obj.GetGenerateName() != "" {
		f.generated++
		obj.SetName(fmt.Sprint(obj.GetGenerateName(), "new-", f.generated))
	}
	switch what := func() string { return fmt.Sprintf("%s %.253q", t.Kind, obj.GetName()) }; {
	case err != nil:
		return it.describe(what(), err)
	case obj.GetName() == "":
		return it.fault("the %s needs a metadata.name", t.Kind)
	case unknown != nil: // a slip of the hand, or a field of a later release
		field := unknown.JSONPointer
		f.remark(t.Kind+field.LastToken(), kinds.HandWritten(obj), "%s: %s: the field %.200s is unknown, and was left out", it.at(unknown.ByteOffset), what(), field)
	}
	if err := check(obj); err != nil {
		return it.fault("%s %.253q: %v", t.Kind, obj.GetName(), err)
	}
	if !kind.Namespaced {
		obj.SetNamespace("")
	} else if obj.GetNamespace() == "" {
		obj.SetNamespace(f.Namespace)
	}
	if kinds.HandWritten(obj) && isIdleHook(obj) {
		f.Skipped["Helm hook"]++
	} else {
		f.Sink(obj)
	}
	return nil
}

// isIdleHook reports whether Helm creates the object, but not on installing or upgrading.
func isIdleHook(obj metav1.Object) bool {
	hooks := obj.GetAnnotations()[kinds.HelmHook]
	return hooks != "" && !strings.Contains(hooks, "install") && !strings.Contains(hooks, "upgrade")
}

// skip counts an object of another kind or version, and remarks on one that would have mattered.
func (f *file) skip(it item, t metav1.TypeMeta) error {
	var other struct {
		Metadata struct {
			Name              string      `json:"name"`
			ResourceVersion   string      `json:"resourceVersion"`
			CreationTimestamp metav1.Time `json:"creationTimestamp"`
		} `json:"metadata"`
		Items  jsontext.Value `json:"items"`
		Status struct {
			Allocatable jsontext.Value `json:"allocatable"`
		} `json:"status"`
		Spec struct {
			Containers jsontext.Value `json:"containers"`
			Template   struct {
				Spec struct {
					Containers jsontext.Value `json:"containers"`
				} `json:"spec"`
			} `json:"template"`
		} `json:"spec"`
	}
	_ = json.Unmarshal(it.text, &other) // it may have any shape
	if strings.HasSuffix(t.Kind, "List") && other.Metadata.Name == "" {
		if other.Items.Kind() == '[' {
			return f.readInner(it)
		}
		return nil
	}
	f.Skipped[t.Kind]++
	kind, known := kinds.Named(t.Kind)
	handWritten := kinds.HandWritten(&metav1.ObjectMeta{ResourceVersion: other.Metadata.ResourceVersion, CreationTimestamp: other.Metadata.CreationTimestamp})
	if group := t.GroupVersionKind().Group; known && (group == kind.Group || !strings.Contains(group, ".")) {
		f.remark(t.APIVersion+t.Kind, true, "%s: %s %s was left out; berth reads %s %s", it, t.APIVersion, t.Kind, kind.GroupVersion(), kind.Kind)
	} else if group == "" && (other.Spec.Containers != nil || other.Status.Allocatable != nil) {
		f.remark(t.Kind, true, "%s: there is no kind %.63q, so what looks like a pod or a node was left out", it, t.Kind)
	} else if other.Spec.Template.Spec.Containers != nil && handWritten {
		f.remark(t.Kind, true, "%s: berth does not know the kind %.63s, so its pods were left out", it, t.Kind)
	}
	return nil
}

// maxNesting is of lists in lists, each of which is read once more.
const maxNesting = 8

func (f *file) readInner(it item) error {
	if f.nesting++; f.nesting > maxNesting {
		return it.fault("lists can be nested %d deep at most", maxNesting)
	}
	defer func() { f.nesting-- }()
	return f.readDocument(newScanner(f.name, bytes.NewReader(it.text), it.line))
}
