package dump

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/berth-scheduler/berth/internal/textfile"
)

// read takes in a stream of JSON or YAML documents.
func (d *Dump) read(name string, r io.Reader) error {
	documents := yaml.NewYAMLOrJSONDecoder(textfile.Decode(r), 4096)
	for n := 1; ; n++ {
		var document jsontext.Value
		err := documents.Decode(&document)
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			err = fmt.Errorf("%w; the file must be whole, and JSON or YAML", err)
		case len(document) > 0 && document.Kind() != 'n':
			err = d.decode(document, metav1.TypeMeta{})
		}
		if err != nil {
			return fmt.Errorf("%s: document %d: %w", name, n, err)
		}
	}
}

// decode takes in an object or a list. The items of a typed list may leave
// their type to be implied.
func (d *Dump) decode(text jsontext.Value, implied metav1.TypeMeta) error {
	var head struct {
		APIVersion string `json:"apiVersion"`
		Kind       string `json:"kind"`
		Metadata   struct {
			Name string `json:"name"`
		} `json:"metadata"`
	}
	if text.Kind() != '{' {
		return errors.New("this is not a Kubernetes object; write the cluster with kubectl get -o json or -o yaml")
	}
	if err := json.Unmarshal(text, &head); err != nil {
		return describe(err)
	}
	kind := metav1.TypeMeta{APIVersion: cmp.Or(head.APIVersion, implied.APIVersion), Kind: cmp.Or(head.Kind, implied.Kind)}
	if itemKind, isList := strings.CutSuffix(kind.Kind, "List"); isList && head.Metadata.Name == "" {
		return d.decodeList(text, metav1.TypeMeta{APIVersion: kind.APIVersion, Kind: itemKind})
	}
	switch obj, namespaced := newObject(kind); {
	case kind.Kind == "" || kind.APIVersion == "":
		return errors.New("the object needs both an apiVersion and a kind")
	case obj == nil:
		d.Skipped[kind.Kind]++
	case head.Metadata.Name == "":
		return fmt.Errorf("the %s needs a metadata.name", kind.Kind)
	default:
		if err := json.Unmarshal(text, obj, d.decoding); err != nil {
			return fmt.Errorf("%s %q: %w", kind.Kind, head.Metadata.Name, describe(err))
		}
		if namespaced {
			obj.SetNamespace(cmp.Or(obj.GetNamespace(), metav1.NamespaceDefault))
		} else {
			obj.SetNamespace("")
		}
		d.add(obj)
	}
	return nil
}

func (d *Dump) decodeList(text jsontext.Value, implied metav1.TypeMeta) error {
	var list struct {
		Items []jsontext.Value `json:"items"`
	}
	if err := json.Unmarshal(text, &list); err != nil {
		return describe(err)
	}
	for i, item := range list.Items {
		if err := d.decode(item, implied); err != nil {
			return fmt.Errorf("items[%d]: %w", i, err)
		}
	}
	return nil
}

// describe words a decoding error for the file's author.
func describe(err error) error {
	semantic, ok := errors.AsType[*json.SemanticError](err)
	switch {
	case !ok:
		return err
	case semantic.Err != nil:
		return fmt.Errorf("%s: %w", semantic.JSONPointer, semantic.Err)
	case semantic.GoType != nil && semantic.GoType.Kind() == reflect.String:
		return fmt.Errorf("%s must be text; put it in quotes", semantic.JSONPointer)
	}
	return fmt.Errorf("%s has the wrong type; it must be a %v", semantic.JSONPointer, semantic.GoType)
}
