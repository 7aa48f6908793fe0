package celrule

import (
	"slices"
	"strings"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"

	"github.com/berth-scheduler/berth/algorithm"
)

// PartsRead implements [algorithm.PartsReader].
func (r rule) PartsRead() algorithm.Parts {
	parts := r.expression.parts
	if r.when != nil {
		parts.Fields = slices.Concat(parts.Fields, r.when.parts.Fields)
		parts.Annotations = slices.Concat(parts.Annotations, r.when.parts.Annotations)
		parts.AnyAnnotation = parts.AnyAnnotation || r.when.parts.AnyAnnotation
	}
	return parts
}

// partsOf finds the fields and annotations that a checked expression reads.
func partsOf(tree *ast.AST) (parts algorithm.Parts) {
	for _, e := range ast.MatchDescendants(ast.NavigateAST(tree), ast.AllMatcher()) {
		operand, key, isSelection := selection(e)
		if !isSelection {
			continue
		}
		from := tree.GetType(operand.ID())
		if from.TypeName() == types.OptionalType.TypeName() {
			from = from.Parameters()[0]
		}
		switch from.Kind() {
		case types.StructKind:
			_, goType, _ := strings.Cut(from.TypeName(), ".")
			parts.Fields = append(parts.Fields, goType+"."+key)
		case types.DynKind:
			parts.Fields = append(parts.Fields, "."+key)
		default:
			continue
		}
		if key == "annotations" && !e.AsSelect().IsTestOnly() {
			addAnnotation(&parts, e)
		}
	}
	return parts
}

// addAnnotation records which annotation an expression reads, by looking at how it uses the annotations map. If the
// key is not a constant, it may read any.
func addAnnotation(parts *algorithm.Parts, annotations ast.NavigableExpr) {
	user, ok := annotations.Parent()
	if !ok {
		parts.AnyAnnotation = true
		return
	}
	operand, key, isSelection := selection(user)
	switch {
	case isSelection && operand.ID() == annotations.ID():
		parts.Annotations = append(parts.Annotations, key)
	case user.AsCall().FunctionName() == "orValue":
		addAnnotation(parts, user)
	default:
		parts.AnyAnnotation = true
	}
}

// selection takes apart a.key, a.?key, a['key'], a[?'key'] and 'key' in a.
func selection(e ast.Expr) (operand ast.Expr, key string, ok bool) {
	if e.Kind() == ast.SelectKind {
		return e.AsSelect().Operand(), e.AsSelect().FieldName(), true
	}
	var named ast.Expr
	args := e.AsCall().Args()
	switch e.AsCall().FunctionName() {
	case operators.OptSelect, operators.Index, operators.OptIndex:
		operand, named = args[0], args[1]
	case operators.In:
		operand, named = args[1], args[0]
	default:
		return nil, "", false
	}
	text, ok := named.AsLiteral().(types.String)
	return operand, string(text), ok
}
