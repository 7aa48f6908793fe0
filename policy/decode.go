package policy

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tailscale/hujson"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/berth-scheduler/berth/internal/nearest"
)

// decode fills a Go value from the text's. Unlike a JSON library it goes on past
// a fault, so that one run shows them all, and it notes where each value stood.
func (s *source) decode(path *field.Path, value hujson.Value, into reflect.Value) {
	s.offsets[nameOf(path)] = value.StartOffset
	if value.Value.Kind() == 'n' {
		return // null is the same as absent
	}
	object, isObject := value.Value.(*hujson.Object)
	array, isArray := value.Value.(*hujson.Array)
	literal, isLiteral := value.Value.(hujson.Literal)
	switch kind := into.Kind(); {
	case kind == reflect.Pointer:
		into.Set(reflect.New(into.Type().Elem()))
		s.decode(path, value, into.Elem())
	case kind == reflect.Struct && isObject:
		s.decodeObject(path, object, into)
	case kind == reflect.Slice && isArray:
		into.Set(reflect.MakeSlice(into.Type(), len(array.Elements), len(array.Elements)))
		for i, element := range array.Elements {
			s.decode(path.Index(i), element, into.Index(i))
		}
	case !isLiteral || json.Unmarshal(literal, into.Addr().Interface()) != nil:
		f := s.fault(value.StartOffset, nameOf(path), "found "+describeValue(value), "write "+describeType(into.Type()))
		f.unread = true
		s.faults = append(s.faults, f)
	}
}

func (s *source) decodeObject(path *field.Path, object *hujson.Object, into reflect.Value) {
	keys := keysOf(into.Type())
	argument, isArgument := into.Addr().Interface().(*Argument)
	seen := map[string]bool{}
	for _, member := range object.Members {
		key := textOf(member.Name)
		keyFault := func(cause, fix string) Fault { return s.fault(member.Name.StartOffset, nameOf(path), cause, fix) }
		i := slices.IndexFunc(keys, func(known string) bool { return known != "" && strings.EqualFold(known, key) })
		switch {
		case i < 0 && !isArgument:
			fix := "remove it"
			if meant, ok := nearest.Among(key, keys); ok {
				fix = fmt.Sprintf("did you mean %q?", meant)
			}
			s.warnings = append(s.warnings, keyFault(fmt.Sprintf("the unknown key %q is ignored", key), fix))
		case seen[strings.ToLower(key)]:
			s.faults = append(s.faults, keyFault(fmt.Sprintf("the key %q is repeated", key), "keep only one"))
		case i >= 0:
			s.decode(path.Child(keys[i]), member.Value, into.Field(i))
		default:
			s.offsets[nameOf(path.Child(key))] = member.Name.StartOffset
			argument.addRegistered(key, member.Value)
		}
		seen[strings.ToLower(key)] = true
	}
}

func (a *Argument) addRegistered(key string, value hujson.Value) {
	if a.Registered == nil {
		a.Registered = map[string]json.RawMessage{}
	}
	value.Minimize()
	a.Registered[key] = value.Pack()
}

// keysOf returns the JSON key of each of a struct's fields, or "" where it has none.
func keysOf(t reflect.Type) []string {
	keys := make([]string, t.NumField())
	for i := range keys {
		if key, _, _ := strings.Cut(t.Field(i).Tag.Get("json"), ","); key != "-" {
			keys[i] = key
		}
	}
	return keys
}

func textOf(value hujson.Value) string {
	literal, _ := value.Value.(hujson.Literal)
	return literal.String()
}

func describeValue(value hujson.Value) string {
	switch value.Value.Kind() {
	case '{':
		return "an object"
	case '[':
		return "a list"
	case '"':
		return fmt.Sprintf("the text %.40q", textOf(value))
	}
	return fmt.Sprintf("%.40s", textOf(value))
}

func describeType(t reflect.Type) string {
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[time.Duration]():
		return "a whole number of nanoseconds, such as 5000000000 for 5 s"
	case t == reflect.TypeFor[[]byte]():
		return "base64 text"
	case kind == reflect.Struct:
		return "an object in { }"
	case kind == reflect.Slice:
		return "a list in [ ]"
	case kind == reflect.String:
		return "text in quotes"
	case kind == reflect.Bool:
		return "true or false"
	}
	return "a whole number that fits in " + strconv.Itoa(t.Bits()) + " bits"
}
