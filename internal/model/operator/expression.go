package operator

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/ext"
	"google.golang.org/protobuf/types/known/structpb"
	"k8s.io/apiserver/pkg/cel/library"
)

// An expression is CEL. It can read object, item and variables.
type expression string

// The limits of one evaluation: its cost in CEL's units, and the length of a list made by lists.range.
const maxCost, maxRange = 1_000_000, 10_000

// A compiler compiles each expression once.
type compiler struct {
	env      *cel.Env
	programs map[expression]cel.Program
}

func (c *compiler) compile(e expression) (_ cel.Program, err error) {
	if c.env == nil {
		c.programs = map[expression]cel.Program{}
		c.env, err = cel.NewEnv(
			cel.OptionalTypes(), cel.CrossTypeNumericComparisons(true),
			ext.Strings(), ext.Math(), ext.Bindings(), ext.TwoVarComprehensions(),
			ext.Lists(ext.ListsMaxRangeSize(maxRange)), library.Regex(), mergeFunction(),
			cel.Variable("object", cel.DynType), cel.Variable("item", cel.DynType), cel.Variable("variables", cel.DynType),
		)
		if err != nil {
			return nil, err
		}
	}
	if program, ok := c.programs[e]; ok {
		return program, nil
	}
	checked, issues := c.env.Compile(string(e))
	if errs := issues.Errors(); len(errs) > 0 {
		cause := strings.TrimSuffix(errs[0].Message, " (in container '')")
		return nil, fmt.Errorf("at its line %d, column %d: %.200s", errs[0].Location.Line(), errs[0].Location.Column()+1, cause)
	}
	program, err := c.env.Program(checked, cel.CostLimit(maxCost))
	if err == nil {
		c.programs[e] = program
	}
	return program, err
}

// A scope evaluates expressions on one custom resource. After an error it evaluates nothing more.
type scope struct {
	*compiler
	object    map[string]any
	item      ref.Val
	variables map[string]ref.Val
	err       error
}

// eval returns nil for an empty expression, or after an error. The key names the expression in messages.
func (s *scope) eval(key string, e expression) ref.Val {
	if e == "" || s.err != nil {
		return nil
	}
	var value ref.Val
	program, err := s.compile(e)
	if err == nil {
		value, _, err = program.Eval(map[string]any{"object": s.object, "item": s.item, "variables": s.variables})
	}
	s.fail(key, err)
	return value
}

// decode evaluates an expression, and stores the result as [json.Unmarshal] would.
func decode[T any](s *scope, key string, e expression) (result T) {
	value := s.eval(key, e)
	if value == nil || s.err != nil {
		return result
	}
	converted, err := value.ConvertToNative(reflect.TypeFor[*structpb.Value]())
	if err == nil {
		text, _ := converted.(*structpb.Value).MarshalJSON() // anything that fails here fails to decode too
		err = json.Unmarshal(text, &result)
	}
	s.fail(key, err)
	return result
}

func (s *scope) fail(key string, err error) {
	if err != nil {
		s.err = fmt.Errorf("the expression for %s failed: %.200w", key, err)
	}
}
