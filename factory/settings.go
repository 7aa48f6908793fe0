package factory

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"

	jsonv2 "github.com/go-json-experiment/json"
)

// configured returns a copy of a rule with a Policy's settings in it. T can be the rule's own type or an interface.
func configured[T any](rule T, settings json.RawMessage) (T, error) {
	own := reflect.New(reflect.TypeOf(rule))
	own.Elem().Set(reflect.ValueOf(rule))
	if !slices.Contains([]string{"", "{}", "null"}, string(settings)) {
		if own.Elem().Kind() == reflect.Func {
			return rule, errors.New("the rule takes no settings")
		}
		detach(own.Elem())
		err := jsonv2.Unmarshal(settings, own.Interface(), jsonv2.RejectUnknownMembers(true), jsonv2.MatchCaseInsensitiveNames(true))
		if err != nil {
			return rule, describeSettingsError(err)
		}
	}
	var err error
	if v, ok := own.Interface().(validator); ok {
		err = v.Validate()
	} else if v, ok := own.Elem().Interface().(validator); ok {
		err = v.Validate()
	}
	return own.Elem().Interface().(T), err
}

type validator interface{ Validate() error }

// exampleArgument returns "" for a rule that has no settings.
func exampleArgument[T any](name string, rule T) string {
	settings, err := jsonv2.Marshal(rule, jsonv2.Deterministic(true))
	if err != nil || string(settings) == "{}" {
		return ""
	}
	return fmt.Sprintf("{%q: %s}", name, settings)
}

// detach gives a value its own copy of all that decoding could write through,
// so that one entry's settings do not leak into the defaults.
func detach(v reflect.Value) {
	kind := v.Kind()
	isReference := kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Map
	switch {
	case kind == reflect.Struct:
		for field, value := range v.Fields() {
			isEmbeddedStruct := field.Anonymous && value.Kind() == reflect.Struct
			if (value.CanSet() || isEmbeddedStruct) && field.Tag.Get("json") != "-" {
				detach(value)
			}
		}
	case !isReference || v.IsNil():
	case kind == reflect.Pointer:
		v.Set(detachedCopy(v.Elem()).Addr())
	case kind == reflect.Slice:
		own := reflect.MakeSlice(v.Type(), v.Len(), v.Len())
		reflect.Copy(own, v) // decoding replaces the elements whole
		v.Set(own)
	default:
		own := reflect.MakeMap(v.Type())
		for key, value := range v.Seq2() {
			own.SetMapIndex(key, detachedCopy(value))
		}
		v.Set(own)
	}
}

func detachedCopy(v reflect.Value) reflect.Value {
	own := reflect.New(v.Type()).Elem()
	own.Set(v)
	detach(own)
	return own
}

func describeSettingsError(err error) error {
	semantic, ok := errors.AsType[*jsonv2.SemanticError](err)
	switch {
	case !ok:
		return err
	case errors.Is(err, jsonv2.ErrUnknownName):
		return fmt.Errorf("the rule has no setting %q", semantic.JSONPointer.LastToken())
	case semantic.Err != nil:
		return fmt.Errorf("the value at %q is not valid: %w", semantic.JSONPointer, semantic.Err)
	}
	return fmt.Errorf("the value at %q is not a %v", semantic.JSONPointer, semantic.GoType)
}

func isNil[T any](rule T) bool {
	v := reflect.ValueOf(rule)
	return !v.IsValid() || (v.Kind() == reflect.Func || v.Kind() == reflect.Pointer) && v.IsNil()
}
