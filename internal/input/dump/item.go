package dump

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-scheduler/berth/internal/config/document"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/kube/limits"
)

// An item is the JSON of one object, and its position.
type item struct {
	text  jsontext.Value
	file  string
	line  int
	index int // in its list, or noIndex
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

func (it item) overLimit(cause error) error {
	return it.fault("%v; %s", cause, document.FixWrongFile)
}

// at returns the item with the line of one byte of its text.
func (it item) at(offset int64) item {
	it.line += linesIn(it.text[:min(int(offset), len(it.text))])
	return it
}

// describe adds the position and the path of the field to a decoding error.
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
		cause = " must be " + document.DescribeType(semantic.GoType)
	}
	return it.at(semantic.ByteOffset).fault("%s: %.200s%s", what, semantic.JSONPointer, cause)
}

// typeOf returns the apiVersion and kind of an object, and stops reading once it has both.
func (r *reader) typeOf(text jsontext.Value) (t metav1.TypeMeta) {
	d := &r.typeDecoder
	d.Reset(bytes.NewBuffer(text), jsontext.AllowDuplicateNames(true))
	opening, _ := d.ReadToken() // the scanner has already checked the syntax
	if opening.Kind() != '{' {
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

func typeWithDefaults(own, defaults metav1.TypeMeta) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: cmp.Or(own.APIVersion, defaults.APIVersion), Kind: cmp.Or(own.Kind, defaults.Kind)}
}

// readItem decodes an item and passes it to the sink. The defaults come from a typed list, such as a NodeList.
func (f *file) readItem(it item, defaults metav1.TypeMeta) error {
	t := typeWithDefaults(f.typeOf(it.text), defaults)
	switch {
	case it.text.Kind() != '{':
		return it.fault("this is not a Kubernetes object; write the file with kubectl get -o json or -o yaml")
	case t.Kind == "" || t.APIVersion == "":
		return it.fault("the object needs both an apiVersion and a kind")
	}
	return f.readTyped(it, t)
}

// readTyped is readItem for an item whose type is known.
func (f *file) readTyped(it item, t metav1.TypeMeta) error {
	kind, known := f.types[t]
	isCustom := !known && f.Operators != nil && f.Operators.Knows(t.GroupVersionKind().GroupKind())
	if !known && !isCustom {
		return f.skip(it, t)
	}
	if err := limits.Check(it.text); err != nil {
		return it.overLimit(err)
	}
	if isCustom {
		return f.readCustom(it, t)
	}
	obj := kind.New()
	err := json.Unmarshal(it.text, obj, f.strict)
	unknown, _ := errors.AsType[*json.SemanticError](err)
	if errors.Is(err, json.ErrUnknownName) {
		obj = kind.New()
		err = json.Unmarshal(it.text, obj, f.lenient)
	}
	f.generateName(obj)
	if err != nil {
		return it.describe(kindAndName(t, obj), err)
	}
	if unknown != nil && !slices.Contains(kind.FileVersions, t.APIVersion) { // a typo, or a field from a later release of Kubernetes
		field := unknown.JSONPointer
		text := fmt.Sprintf("%s: %s: the field %.200s is unknown, and was left out", it.at(unknown.ByteOffset), kindAndName(t, obj), field)
		f.addGap(t.Kind+field.LastToken(), kinds.HandWritten(obj), text)
	}
	return f.emit(it, t, obj)
}

// readCustom reads the workloads that stand for a custom resource.
func (f *file) readCustom(it item, t metav1.TypeMeta) error {
	f.objects++
	f.Custom = append(f.Custom, slices.Clone(it.text))
	workloads, err := f.Operators.Translate(it.text)
	if err != nil {
		text := fmt.Sprintf("%s: berth cannot tell which pods the %s makes, so they were left out: %v", it, t.Kind, err)
		f.addGap(text, true, text)
		return nil
	}
	for _, it.text = range workloads {
		if err := f.readItem(it, metav1.TypeMeta{}); err != nil {
			return err
		}
	}
	return nil
}

func kindAndName(t metav1.TypeMeta, obj metav1.Object) string {
	kind, name := kinds.Represented(t.Kind, obj.GetName())
	return fmt.Sprintf("%s %.253q", kind, name)
}

// generateName names an object that has only a generateName, as an API server would.
func (r *reader) generateName(obj metav1.Object) {
	if obj.GetName() == "" && obj.GetGenerateName() != "" {
		r.generatedNames++
		obj.SetName(fmt.Sprint(obj.GetGenerateName(), "new-", r.generatedNames))
	}
}

// emit validates a decoded object, defaults its namespace, and passes it to the sink.
func (f *file) emit(it item, t metav1.TypeMeta, obj kinds.Object) error {
	if obj.GetName() == "" {
		return it.fault("the %s needs a metadata.name", t.Kind)
	}
	if err := validate(obj); err != nil {
		return it.fault("%s: %v", kindAndName(t, obj), err)
	}
	if !f.types[t].Namespaced {
		obj.SetNamespace("")
	} else if obj.GetNamespace() == "" {
		obj.SetNamespace(f.Namespace)
	}
	if f.Applying {
		obj.SetAnnotations(labels.Merge(obj.GetAnnotations(), labels.Set{v1.LastAppliedConfigAnnotation: string(it.text)}))
	}
	if kinds.HandWritten(obj) && isOtherHelmHook(obj) {
		f.Skipped["Helm hook"]++
	} else {
		f.objects++
		f.Sink(obj)
	}
	return nil
}

// isOtherHelmHook reports whether the object is a Helm hook that neither an install nor an upgrade runs, such as a test.
func isOtherHelmHook(obj metav1.Object) bool {
	hooks := obj.GetAnnotations()[kinds.HelmHook]
	return hooks != "" && !strings.Contains(hooks, "install") && !strings.Contains(hooks, "upgrade")
}

// skip counts an object of a kind or version that berth does not read, and adds a gap if it could affect scheduling.
// A list inside a list also comes here, and is read.
func (f *file) skip(it item, t metav1.TypeMeta) error {
	var other struct {
		Metadata struct {
			Name              string      `json:"name"`
			Namespace         string      `json:"namespace"`
			ResourceVersion   string      `json:"resourceVersion"`
			CreationTimestamp metav1.Time `json:"creationTimestamp"`
			GenerateName      string      `json:"generateName"`
			Annotations       struct {
				HelmHook string `json:"helm.sh/hook"`
			} `json:"annotations"`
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
			return f.readNestedList(it)
		}
		return nil
	}
	f.Skipped[t.Kind]++
	kind, known := kinds.Named(t.Kind)
	group := t.GroupVersionKind().Group
	meta := &metav1.ObjectMeta{ResourceVersion: other.Metadata.ResourceVersion, CreationTimestamp: other.Metadata.CreationTimestamp}
	meta.Name = cmp.Or(other.Metadata.Name, other.Metadata.GenerateName)
	meta.Annotations = map[string]string{kinds.HelmHook: other.Metadata.Annotations.HelmHook}
	switch {
	case known && (group == kind.Group || !strings.Contains(group, ".")):
		text := fmt.Sprintf("%s: %s %s was left out; berth reads %s %s", it, t.APIVersion, t.Kind, kind.GroupVersion(), kind.Kind)
		f.addGap(t.APIVersion+t.Kind, true, text)
	case group == "" && (other.Spec.Containers != nil || other.Status.Allocatable != nil):
		f.addGap(t.Kind, true, fmt.Sprintf("%s: there is no kind %.63q, so what looks like a pod or a node was left out", it, t.Kind))
	case f.Applying && group == "" && t.Kind == "ServiceAccount":
		name := types.NamespacedName{Namespace: cmp.Or(other.Metadata.Namespace, f.Namespace), Name: meta.Name}
		f.ServiceAccounts = append(f.ServiceAccounts, name)
	case f.Applying:
		f.checkInert(it, t, meta)
	case other.Spec.Template.Spec.Containers != nil && kinds.HandWritten(meta):
		f.addGap(t.Kind, true, fmt.Sprintf("%s: berth does not know the kind %.63s, so its pods were left out", it, t.Kind))
	}
	return nil
}

// maxNesting limits lists inside lists, since each level scans the same text again.
const maxNesting = 8

func (f *file) readNestedList(it item) error {
	f.nesting++
	if f.nesting > maxNesting {
		return it.fault("lists can be nested %d deep at most", maxNesting)
	}
	defer func() { f.nesting-- }()
	return f.readDocument(newScanner(f.name, bytes.NewReader(it.text), it.line))
}
