package document

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/berth-scheduler/berth/internal/config/nearest"
)

// A Decoder fills Go values by their JSON tags, matching keys in any case. Unlike a JSON
// library it goes on past a fault, so that one run shows them all, and it remembers where
// each value stood. The zero Decoder is ready for use.
type Decoder struct {
	// Strict makes a fault of an unknown or a repeated key. Otherwise those are warnings.
	Strict bool
	// Unknown, if set, is offered each member that the struct pointed to has no field
	// for, and reports whether it has dealt with it.
	Unknown func(path *field.Path, into reflect.Value, m Member) bool

	Faults, Warnings Faults

	values map[string]*Value // by path
	unread map[string]Fault  // by path: the values of the wrong type
}

// Decode fills what into points to. The path is nil for the root of a document.
func Decode[T any](d *Decoder, path *field.Path, v *Value, into *T) {
	if d.values == nil {
		d.values, d.unread = map[string]*Value{}, map[string]Fault{}
	}
	d.decode(path, v, reflect.ValueOf(into).Elem())
}

// At returns the value that was decoded at a path, or nil.
func (d *Decoder) At(path *field.Path) *Value { return d.values[nameOf(path)] }

// Mark gives a place to a path at which nothing is decoded.
func (d *Decoder) Mark(path *field.Path, at Place) { d.values[nameOf(path)] = &Value{Place: at} }

// FaultAt returns a fault at the path's place. A key that is missing takes the place of
// the object that lacks it. A value that could not be read keeps the fault that it has.
func (d *Decoder) FaultAt(path *field.Path, cause, fix string) Fault {
	name := nameOf(path)
	for at := name; ; at = at[:max(0, strings.LastIndexAny(at, ".["))] {
		if earlier, ok := d.unread[at]; ok {
			return earlier
		} else if v := d.values[at]; v != nil {
			return v.FaultIn(path, cause, fix)
		} else if at == "" {
			return Place{}.FaultIn(path, cause, fix)
		}
	}
}

// FaultIn is [Place.Fault] with a path.
func (p Place) FaultIn(path *field.Path, cause, fix string) Fault {
	f := p.Fault(cause, fix)
	f.Path = nameOf(path)
	return f
}

func nameOf(path *field.Path) string {
	if path == nil {
		return ""
	}
	return path.String()
}

func (d *Decoder) decode(path *field.Path, v *Value, into reflect.Value) {
	d.values[nameOf(path)] = v
	into.SetZero()
	_, decodesItself := reflect.TypeAssert[json.Unmarshaler](into.Addr())
	switch kind := into.Kind(); {
	case v.Kind == Null: // the same as absent
	case kind == reflect.Pointer:
		into.Set(reflect.New(into.Type().Elem()))
		d.decode(path, v, into.Elem())
	case kind == reflect.Struct && v.Kind == Object && !decodesItself:
		d.decodeObject(path, v, into)
	case kind == reflect.Slice && v.Kind == List:
		into.Set(reflect.MakeSlice(into.Type(), len(v.Elements), len(v.Elements)))
		for i, element := range v.Elements {
			d.decode(path.Index(i), element, into.Index(i))
		}
	case strings.Contains(v.Text, "{{") && strings.Contains(v.Text, "}}"):
		d.refuse(path, v, renderIt)
	case kind == reflect.String && v.bare:
		into.SetString(v.Text)
	case json.Unmarshal(v.JSON(), into.Addr().Interface()) != nil:
		d.refuse(path, v, "write "+describeType(into.Type()))
	}
}

func (d *Decoder) refuse(path *field.Path, v *Value, fix string) {
	f := v.FaultIn(path, "found "+v.Describe(), fix)
	d.Faults, d.unread[f.Path] = append(d.Faults, f), f
}

func (d *Decoder) decodeObject(path *field.Path, object *Value, into reflect.Value) {
	fields := fieldsOf(into.Type())
	keys := slices.Sorted(maps.Keys(fields))
	last := map[string]int{}
	for i, m := range object.Members {
		last[strings.ToLower(m.Key)] = i
	}
	for i, m := range object.Members {
		known := slices.IndexFunc(keys, func(key string) bool { return strings.EqualFold(key, m.Key) })
		switch later := last[strings.ToLower(m.Key)]; {
		case later != i:
			d.doubt(path, m, fmt.Sprintf("the key %.80q is repeated on line %d", m.Key, object.Members[later].Line), "keep only one")
		case known >= 0:
			d.decode(path.Child(keys[known]), m.Value, into.FieldByIndex(fields[keys[known]]))
		case d.Unknown != nil && d.Unknown(path, into.Addr(), m):
		default:
			fix := "remove it"
			if meant, ok := nearest.Among(m.Key, keys); ok {
				fix = fmt.Sprintf("did you mean %q?", meant)
			}
			d.doubt(path, m, fmt.Sprintf("the key %.80q is unknown", m.Key), fix)
		}
	}
}

func (d *Decoder) doubt(path *field.Path, m Member, cause, fix string) {
	if d.Strict {
		d.Faults = append(d.Faults, m.FaultIn(path, cause, fix))
	} else {
		d.Warnings = append(d.Warnings, m.FaultIn(path, cause+", so this is ignored", fix))
	}
}

// fieldsOf returns the index of each of a struct's fields, by JSON key.
func fieldsOf(t reflect.Type) map[string][]int {
	fields := map[string][]int{}
	for _, f := range reflect.VisibleFields(t) {
		if key, _, _ := strings.Cut(f.Tag.Get("json"), ","); key != "" && key != "-" {
			fields[key] = f.Index
		}
	}
	return fields
}

func describeType(t reflect.Type) string {
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[time.Duration]():
		return "a whole number of nanoseconds, such as 5000000000 for 5 s"
	case t == reflect.TypeFor[metav1.Duration]():
		return `a time such as "90s" or "2m"`
	case t == reflect.TypeFor[[]byte]():
		return "base64 text"
	case kind == reflect.Struct:
		return "an object with keys"
	case kind == reflect.Map:
		return "an object whose values are text"
	case kind == reflect.Slice:
		return "a list"
	case kind == reflect.String:
		return "text in quotes"
	case kind == reflect.Bool:
		return "true or false"
	case kind == reflect.Float32:
		return "a number"
	}
	return "a whole number that fits in " + strconv.Itoa(t.Bits()) + " bits"
}
