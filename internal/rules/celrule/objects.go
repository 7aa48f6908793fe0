package celrule

import (
	"bytes"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// An object is a struct of the API, as an expression sees it. An absent field reads as empty or zero. But if the API
// distinguishes absent from zero, as for runAsUser, reading an absent field is an error.
type object struct {
	*objectType
	value reflect.Value
}

// valueOf converts a Go value to a CEL value, of the type that [schema.typeOf] gives.
func (s *schema) valueOf(v reflect.Value) ref.Val {
	switch v.Kind() {
	case reflect.Pointer:
		if v.IsNil() {
			return s.valueOf(reflect.Zero(v.Type().Elem()))
		}
		return s.valueOf(v.Elem())
	case reflect.String:
		return types.String(v.String())
	case reflect.Bool:
		return types.Bool(v.Bool())
	case reflect.Int, reflect.Int32, reflect.Int64:
		return types.Int(v.Int())
	case reflect.Slice:
		elements := make([]ref.Val, v.Len())
		for i := range elements {
			elements[i] = s.valueOf(v.Index(i))
		}
		return types.NewRefValList(types.DefaultTypeAdapter, elements)
	case reflect.Map:
		return s.mapOf(v)
	}
	if t := s.byGoType[v.Type()]; t != nil {
		return object{t, v}
	}
	switch v := v.Interface().(type) {
	case resource.Quantity:
		return types.String(v.String())
	case metav1.Time:
		return types.Timestamp{Time: v.UTC()}
	case intstr.IntOrString:
		if v.Type == intstr.Int {
			return types.Int(v.IntVal)
		}
		return types.String(v.StrVal)
	}
	return types.DefaultTypeAdapter.NativeToValue(v.Interface())
}

// maxText is the length of the longest annotation that an expression can read. Anyone who creates a pod can write
// annotations, and a single call on a long one could hold up all scheduling.
const maxText = 4096

func (s *schema) mapOf(v reflect.Value) ref.Val {
	texts, isPlain := v.Interface().(map[string]string)
	for key, text := range texts {
		isPlain = isPlain && key != v1.LastAppliedConfigAnnotation && len(text) <= maxText
	}
	if isPlain {
		return sortedMap{types.NewStringStringMap(types.DefaultTypeAdapter, texts)}
	}
	entries := make(map[ref.Val]ref.Val, v.Len())
	for key, value := range v.Seq2() {
		name := key.String()
		switch {
		case name == v1.LastAppliedConfigAnnotation: // hidden, since it repeats hidden fields such as env
		case len(texts[name]) > maxText:
			entries[types.String(name)] = types.NewErr("the value of %s is longer than %d bytes", name, maxText)
		default:
			entries[types.String(name)] = s.valueOf(value)
		}
	}
	return sortedMap{types.NewRefValMap(types.DefaultTypeAdapter, entries)}
}

// A sortedMap iterates over its keys in order, so that a loop has the same cost and result each time.
type sortedMap struct{ traits.Mapper }

func (m sortedMap) Iterator() traits.Iterator {
	var keys []string
	for it := m.Mapper.Iterator(); it.HasNext() == types.True; {
		keys = append(keys, string(it.Next().(types.String)))
	}
	slices.Sort(keys)
	return types.NewStringList(types.DefaultTypeAdapter, keys).Iterator()
}

func (m sortedMap) IsZeroValue() bool { return m.Size() == types.IntZero }

func (o object) field(name ref.Val) (reflect.Value, bool) {
	text, _ := name.(types.String)
	f, ok := o.fields[string(text)]
	if !ok {
		return reflect.Value{}, false
	}
	return o.value.FieldByIndex(f.index), true
}

func (o object) Get(name ref.Val) ref.Val {
	v, ok := o.field(name)
	isUnsetScalar := v.Kind() == reflect.Pointer && v.IsNil() && o.schema.byGoType[v.Type().Elem()] == nil
	if !ok || isUnsetScalar {
		return types.NewErr("no such key: %v", name)
	}
	return o.schema.valueOf(v)
}

func (o object) IsSet(name ref.Val) ref.Val {
	v, ok := o.field(name)
	if v.Kind() == reflect.Slice || v.Kind() == reflect.Map {
		size, _ := o.schema.valueOf(v).(interface{ Size() ref.Val })
		return types.Bool(size.Size() != types.IntZero)
	}
	return types.Bool(ok && !v.IsZero())
}

func (o object) Equal(other ref.Val) ref.Val {
	return types.Bool(bytes.Equal(appendValue(nil, o), appendValue(nil, other)))
}

// appendTo appends the fields that are set, in the manner of [appendValue].
func (o object) appendTo(key []byte) []byte {
	for _, field := range slices.Sorted(maps.Keys(o.fields)) {
		if name := types.String(field); o.IsSet(name) == types.True {
			key = appendValue(appendText(key, field), o.Get(name))
		}
	}
	return key
}

func (o object) Type() ref.Type                               { return o.cel }
func (o object) Value() any                                   { return o }
func (o object) ConvertToType(to ref.Type) ref.Val            { return convertOpaque(o.cel, to) }
func (o object) ConvertToNative(to reflect.Type) (any, error) { return nil, cannotConvert(o.cel, to) }

// convertOpaque implements ConvertToType for values that support only type(value).
func convertOpaque(from *types.Type, to ref.Type) ref.Val {
	if to == types.TypeType {
		return from
	}
	return types.NewErr("cannot convert a %s to a %s", from.TypeName(), to.TypeName())
}

func cannotConvert(from *types.Type, to reflect.Type) error {
	return fmt.Errorf("cannot convert a %s to a %v", from.TypeName(), to)
}
