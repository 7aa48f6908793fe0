package document

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/berth-scheduler/berth/internal/config/nearest"
)

// A Decoder fills Go values by their JSON tags, ignoring the case of keys. Unlike a JSON library it
// continues after a fault, so that one run reports them all, and it remembers the position of each value.
// The zero Decoder is ready for use.
type Decoder struct {
	// Strict makes an unknown or repeated key a fault. Otherwise it is a warning.
	Strict bool
	// Unknown, if set, is called for each key that has no field in the struct that into points to.
	// It reports whether it has handled the key.
	Unknown func(path *field.Path, into reflect.Value, m Member) bool

	Faults, Warnings Faults

	values     map[string]*Value // by path
	typeFaults map[string]Fault  // by path, for values of the wrong type
}

// Decode fills what into points to. The path is nil for the root of a document.
func Decode[T any](d *Decoder, path *field.Path, v *Value, into *T) {
	if d.values == nil {
		d.values = map[string]*Value{}
		d.typeFaults = map[string]Fault{}
	}
	d.decode(path, v, reflect.ValueOf(into).Elem())
}

// At returns the value that was decoded at a path, or nil.
func (d *Decoder) At(path *field.Path) *Value { return d.values[pathString(path)] }

// Mark records the position of a path that the caller decodes itself, for [Decoder.FaultAt].
func (d *Decoder) Mark(path *field.Path, at Place) { d.values[pathString(path)] = &Value{Place: at} }

// FaultAt returns a fault at the position of a path. For a missing key, that is the position of the object that lacks it.
// If the value was of the wrong type, FaultAt returns that fault again, so that one mistake is reported once.
func (d *Decoder) FaultAt(path *field.Path, cause, fix string) Fault {
	name := pathString(path)
	for {
		if earlier, ok := d.typeFaults[name]; ok {
			return earlier
		}
		if v, ok := d.values[name]; ok {
			return v.FaultIn(path, cause, fix)
		}
		if name == "" {
			return Place{}.FaultIn(path, cause, fix)
		}
		parentEnd := max(0, strings.LastIndexAny(name, ".["))
		name = name[:parentEnd]
	}
}

// FaultIn is [Place.Fault] with a path.
func (p Place) FaultIn(path *field.Path, cause, fix string) Fault {
	f := p.Fault(cause, fix)
	f.Path = pathString(path)
	return f
}

func pathString(path *field.Path) string {
	if path == nil {
		return ""
	}
	return path.String()
}

func (d *Decoder) decode(path *field.Path, v *Value, into reflect.Value) {
	d.values[pathString(path)] = v
	into.SetZero()
	_, decodesItself := reflect.TypeAssert[json.Unmarshaler](into.Addr())
	kind := into.Kind()
	switch {
	case v.Kind == Null: // the same as absent
	case into.Type() == reflect.TypeFor[*Value](): // the caller reads it later
		into.Set(reflect.ValueOf(v))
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
		d.wrongType(path, v, fixTemplate)
	case kind == reflect.String && v.unquoted:
		into.SetString(v.Text)
	default:
		if err := json.Unmarshal(v.JSON(), into.Addr().Interface()); err != nil {
			d.wrongType(path, v, "write "+DescribeType(into.Type()))
		}
	}
}

func (d *Decoder) wrongType(path *field.Path, v *Value, fix string) {
	f := v.FaultIn(path, "found "+v.describe(), fix)
	d.Faults = append(d.Faults, f)
	d.typeFaults[f.Path] = f
}

func (d *Decoder) decodeObject(path *field.Path, object *Value, into reflect.Value) {
	fields := fieldsOf(into.Type())
	keys := slices.Sorted(maps.Keys(fields))
	lastIndex := map[string]int{}
	for i, m := range object.Members {
		lastIndex[strings.ToLower(m.Key)] = i
	}
	for i, m := range object.Members {
		last := lastIndex[strings.ToLower(m.Key)]
		known := slices.IndexFunc(keys, func(key string) bool { return strings.EqualFold(key, m.Key) })
		switch {
		case last != i:
			d.badKey(path, m, fmt.Sprintf("the key %.80q is repeated on line %d", m.Key, object.Members[last].Line), "keep only one")
		case known >= 0:
			key := keys[known]
			d.decode(path.Child(key), m.Value, into.FieldByIndex(fields[key]))
		default:
			d.unknownKey(path, m, into, keys)
		}
	}
}

func (d *Decoder) unknownKey(path *field.Path, m Member, into reflect.Value, knownKeys []string) {
	if d.Unknown != nil {
		handled := d.Unknown(path, into.Addr(), m)
		if handled {
			return
		}
	}
	fix := "remove it"
	if meant, ok := nearest.Among(m.Key, knownKeys); ok {
		fix = fmt.Sprintf("did you mean %q?", meant)
	}
	d.badKey(path, m, fmt.Sprintf("the key %.80q is unknown", m.Key), fix)
}

func (d *Decoder) badKey(path *field.Path, m Member, cause, fix string) {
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
		key, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		if key != "" && key != "-" {
			fields[key] = f.Index
		}
	}
	return fields
}

// DescribeType tells the author of a file what to write for a field of this type, such as "true or false".
func DescribeType(t reflect.Type) string {
	switch t {
	case reflect.TypeFor[time.Duration]():
		return "a whole number of nanoseconds, such as 5000000000 for 5 s"
	case reflect.TypeFor[metav1.Duration]():
		return `a time such as "90s" or "2m"`
	case reflect.TypeFor[metav1.Time]():
		return `a date and time such as "2030-01-01T12:00:00Z"`
	case reflect.TypeFor[[]byte]():
		return "base64 text"
	case reflect.TypeFor[map[string]string]():
		return "an object whose values are text"
	}
	switch t.Kind() {
	case reflect.Slice:
		return "a list"
	case reflect.String:
		return "text in quotes"
	case reflect.Bool:
		return "true or false"
	case reflect.Float32, reflect.Float64:
		return "a number"
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64,
		reflect.Uint, reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64:
		return fmt.Sprintf("a whole number that fits in %d bits", t.Bits())
	}
	return "an object with keys"
}
