// Package redact removes from API objects every field that berth does not read, since any of
// them may hold a secret. Start at [Filter]; kept.go lists what stays.
package redact

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-scheduler/berth/algorithm"
)

// A Filter keeps only the fields and annotations on its lists, so a field that Kubernetes adds later is left out.
type Filter struct {
	fields      map[reflect.Type][]string // by JSON key
	extraFields sets.Set[string]          // as in [algorithm.Parts]
	annotations sets.Set[string]
	url         *regexp.Regexp // with its scheme and host as groups

	structFields                      map[reflect.Type][]field // a cache for fieldsOf
	omittedFields, omittedAnnotations sets.Set[string]
}

type field struct {
	index []int
	name  string // as in [algorithm.Parts]
	kept  bool
}

// NewFilter returns a Filter that keeps what berth itself reads.
func NewFilter() *Filter {
	return &Filter{
		fields:             keptFields(),
		extraFields:        sets.New[string](),
		annotations:        sets.New(keptAnnotations()...),
		url:                regexp.MustCompile(`(\w+://)(?:[^/\s]*@)?([^/?#\s]*)\S*`),
		structFields:       map[reflect.Type][]field{},
		omittedFields:      sets.New[string](),
		omittedAnnotations: sets.New[string](),
	}
}

// Keep adds what a custom rule reads. Call it before [Filter.Apply].
func (f *Filter) Keep(parts algorithm.Parts) {
	f.extraFields.Insert(parts.Fields...)
	f.annotations.Insert(parts.Annotations...)
}

// Apply redacts the object in place.
func (f *Filter) Apply(obj metav1.Object) { f.filter(reflect.ValueOf(obj)) }

func (f *Filter) filter(v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() {
			f.filter(v.Elem())
		}
	case reflect.Slice:
		for i := range v.Len() {
			f.filter(v.Index(i))
		}
	case reflect.Map:
		element := v.Type().Elem()
		if element.Kind() != reflect.String && !isScalar(element) {
			for key, value := range v.Seq2() {
				filtered := reflect.New(element).Elem()
				filtered.Set(value)
				f.filter(filtered)
				v.SetMapIndex(key, filtered)
			}
		}
	case reflect.Struct:
		if !isScalar(v.Type()) {
			f.filterStruct(v)
		}
	}
}

// isScalar reports whether a struct is a single value in JSON.
func isScalar(t reflect.Type) bool {
	switch t {
	case reflect.TypeFor[resource.Quantity](), reflect.TypeFor[metav1.Time](),
		reflect.TypeFor[metav1.Duration](), reflect.TypeFor[intstr.IntOrString]():
		return true
	}
	return false
}

func (f *Filter) filterStruct(v reflect.Value) {
	switch part := v.Addr().Interface().(type) {
	case *metav1.ObjectMeta:
		maps.DeleteFunc(part.Annotations, func(key, _ string) bool { return f.omitsAnnotation(key) })
	case *v1.PodCondition:
		// Keep the scheduler's message, with each URL cut to its host. The messages of other conditions can quote a log.
		if part.Type == v1.PodScheduled {
			message := f.url.ReplaceAllString(part.Message, "$1$2")
			part.Message = "" // so that the loop below does not record it as omitted
			defer func() { part.Message = message }()
		}
	case *v1.CSIPersistentVolumeSource:
		// A handle can be the address of a share, with its password. Handles are only compared, so a digest will do.
		if strings.ContainsAny(part.VolumeHandle, ":@?#=") {
			part.VolumeHandle = fmt.Sprintf("%x", sha256.Sum256([]byte(part.VolumeHandle)))
		}
	}
	for _, field := range f.fieldsOf(v.Type()) {
		value := v.FieldByIndex(field.index)
		if field.kept {
			f.filter(value)
		} else if !value.IsZero() {
			f.omittedFields.Insert(field.name)
			value.SetZero()
		}
	}
}

func (f *Filter) omitsAnnotation(key string) bool {
	if f.annotations.Has(key) {
		return false
	}
	f.omittedAnnotations.Insert(key)
	return true
}

// fieldsOf returns the fields of a struct as JSON sees them, with those of embedded structs inlined.
func (f *Filter) fieldsOf(t reflect.Type) []field {
	if fields, ok := f.structFields[t]; ok {
		return fields
	}
	var fields []field
	var add func(in reflect.Type, within []int)
	add = func(in reflect.Type, within []int) {
		for goField := range in.Fields() {
			index := slices.Concat(within, goField.Index)
			key, _, _ := strings.Cut(goField.Tag.Get("json"), ",")
			name := t.Name() + "." + key
			switch {
			case goField.Type == reflect.TypeFor[metav1.TypeMeta](), !goField.IsExported(): // never redacted
			case goField.Anonymous && key == "":
				add(goField.Type, index)
			default:
				isMetadata := goField.Type == reflect.TypeFor[metav1.ObjectMeta]() // which has a list of its own
				kept := isMetadata || slices.Contains(f.fields[t], key) || f.extraFields.HasAny(name, "."+key)
				fields = append(fields, field{index: index, name: name, kept: kept})
			}
		}
	}
	add(t, nil)
	f.structFields[t] = fields
	return fields
}

// Omitted lists the fields and annotations that a Filter removed from at least one object.
type Omitted struct {
	// Fields are as in [algorithm.Parts].
	Fields []string `json:"fields,omitzero"`
	// Annotations are digests of keys, since even a key can be sensitive.
	Annotations []string `json:"annotations,omitzero"`
}

// Omitted returns what the filter has left out so far.
func (f *Filter) Omitted() Omitted {
	digests := sets.New[string]()
	for key := range f.omittedAnnotations {
		digests.Insert(digestOf(key))
	}
	return Omitted{Fields: sets.List(f.omittedFields), Annotations: sets.List(digests)}
}

func digestOf(key string) string {
	sum := sha256.Sum256([]byte(key))
	return hex.EncodeToString(sum[:6])
}

// IsZero reports whether nothing was left out.
func (o Omitted) IsZero() bool { return len(o.Fields)+len(o.Annotations) == 0 }

// Affecting returns a warning if a custom rule may read something that was omitted, and otherwise "".
// The reader is nil for a rule that does not declare what it reads.
func (o Omitted) Affecting(rule string, reader algorithm.PartsReader) string {
	if o.IsZero() {
		return ""
	}
	if reader == nil {
		return fmt.Sprintf("the snapshot has only what berth's own rules read, and %s may read more; "+
			"ask the cluster itself, or use a dump from kubectl", rule)
	}
	parts := reader.PartsRead()
	var lacking []string
	for _, key := range parts.Annotations {
		if slices.Contains(o.Annotations, digestOf(key)) {
			lacking = append(lacking, "the annotation "+key)
		}
	}
	for _, name := range o.Fields {
		_, key, _ := strings.Cut(name, ".")
		if slices.Contains(parts.Fields, name) || slices.Contains(parts.Fields, "."+key) {
			lacking = append(lacking, "the field "+name)
		}
	}
	switch {
	case lacking != nil:
		names := strings.Join(sets.List(sets.New(lacking...)), ", ")
		return fmt.Sprintf("the snapshot leaves out %s, which %s reads; give berth snapshot this Policy", names, rule)
	case parts.AnyAnnotation && len(o.Annotations) > 0:
		return fmt.Sprintf("the snapshot leaves out most annotations, and %s may read any; "+
			"write their keys out in the rule, or ask the cluster itself", rule)
	}
	return ""
}
