package celrule

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/google/cel-go/common/types"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// A schema describes API types to CEL, with the field names that they have in JSON. It wraps an environment's own
// [types.Provider].
type schema struct {
	types.Provider
	byGoType map[reflect.Type]*objectType
	byName   map[string]*objectType
}

type objectType struct {
	schema *schema
	cel    *types.Type
	fields map[string]field
}

type field struct {
	cel   *types.Type
	index []int
}

// isHidden reports whether expressions are forbidden to read a field. Some sources of pods and nodes lack these
// fields, so a rule that read them would judge a snapshot and a live cluster differently.
func isHidden(name string) bool {
	return slices.Contains([]string{"env", "envFrom", "command", "args", "managedFields", "resourceVersion", "lastHeartbeatTime"}, name)
}

func (s *schema) typeOf(t reflect.Type) *types.Type {
	switch t {
	case reflect.TypeFor[resource.Quantity]():
		return types.StringType
	case reflect.TypeFor[metav1.Time]():
		return types.TimestampType
	case reflect.TypeFor[intstr.IntOrString]():
		return types.DynType
	}
	switch t.Kind() {
	case reflect.Pointer:
		return s.typeOf(t.Elem())
	case reflect.String:
		return types.StringType
	case reflect.Bool:
		return types.BoolType
	case reflect.Int, reflect.Int32, reflect.Int64:
		return types.IntType
	case reflect.Slice:
		return types.NewListType(s.typeOf(t.Elem()))
	case reflect.Map:
		return types.NewMapType(s.typeOf(t.Key()), s.typeOf(t.Elem()))
	case reflect.Struct:
		if s.byGoType[t] == nil {
			o := &objectType{schema: s, cel: types.NewObjectType(t.String()), fields: map[string]field{}}
			s.byGoType[t], s.byName[t.String()] = o, o
			o.addFields(t, nil)
		}
		return s.byGoType[t].cel
	}
	return types.DynType
}

func (o *objectType) addFields(t reflect.Type, within []int) {
	for f := range t.Fields() {
		index := slices.Concat(within, f.Index)
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		switch {
		case f.Type == reflect.TypeFor[metav1.TypeMeta](), isHidden(name):
		case f.Anonymous && name == "":
			o.addFields(f.Type, index)
		case name != "" && name != "-":
			o.fields[name] = field{o.schema.typeOf(f.Type), index}
		}
	}
}

func (s *schema) FindStructType(name string) (*types.Type, bool) {
	if o := s.byName[name]; o != nil {
		return types.NewTypeTypeWithParam(o.cel), true
	}
	return s.Provider.FindStructType(name)
}

func (s *schema) FindStructFieldType(name, field string) (*types.FieldType, bool) {
	if o := s.byName[name]; o != nil {
		f, ok := o.fields[field]
		return &types.FieldType{Type: f.cel}, ok
	}
	return s.Provider.FindStructFieldType(name, field)
}

// fieldNames returns the names of the fields of every type.
func (s *schema) fieldNames() (names []string) {
	for _, o := range s.byName {
		names = slices.AppendSeq(names, maps.Keys(o.fields))
	}
	return names
}

// pathsTo returns the places of a field that is two steps from a variable, such as pod.metadata.labels.
func (s *schema) pathsTo(name string) (paths []string) {
	for variable, t := range map[string]reflect.Type{podName: reflect.TypeFor[v1.Pod](), nodeName: reflect.TypeFor[v1.Node]()} {
		for step, f := range s.byGoType[t].fields {
			if _, ok := s.byName[f.cel.TypeName()].fields[name]; ok {
				paths = append(paths, variable+"."+step+"."+name)
			}
		}
	}
	slices.Sort(paths)
	return paths
}
