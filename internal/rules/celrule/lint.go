package celrule

import (
	"fmt"
	"slices"
	"strings"

	"github.com/google/cel-go/common"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// lint reports calls that have the right types, but would silently never be true, or could take unbounded time.
func (c *compilation) lint(tree *ast.AST) {
	ast.PreOrderVisit(tree.Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		if e.Kind() == ast.CallKind && len(e.AsCall().Args()) > 0 {
			c.lintCall(e.AsCall(), tree.SourceInfo().GetStartLocation(e.ID()))
		}
	}))
}

func (c *compilation) lintCall(call ast.CallExpr, at common.Location) {
	args := call.Args()
	last := args[len(args)-1]
	switch call.FunctionName() {
	case operators.Equals, operators.NotEquals:
		if slices.ContainsFunc(args, func(arg ast.Expr) bool { return arg.AsLiteral() == types.NullValue }) {
			c.fault(at, "no field is ever null", "ask whether it is set with has(...)")
		}
	case overloads.Matches, "find", "findAll":
		if !call.IsMemberFunction() {
			args = args[1:]
		}
		if args[0].Kind() != ast.LiteralKind {
			c.fault(at, "whoever writes a pattern decides how long it takes", "write the pattern itself here")
		}
	case requestName, limitName, allocatableName, usedName, freeName, limitsName, requestedName, requestedOnName:
		c.lintResource(last, at)
	case usageName:
		if name, isText := last.AsLiteral().(types.String); isText && !isMeasured(v1.ResourceName(name)) {
			c.fault(at, fmt.Sprintf("the use of %.80q is not measured", name), "use cpu or memory")
		}
	case countInName:
		c.lintLabel(last, at)
	case requestedInName:
		c.lintLabel(args[1], at)
		c.lintResource(last, at)
	}
}

func (c *compilation) lintResource(arg ast.Expr, at common.Location) {
	if name, isText := arg.AsLiteral().(types.String); isText && !isResource(string(name)) {
		c.fault(at, fmt.Sprintf("there is no resource %.80q", name), "use cpu, memory, ephemeral-storage, pods, or one such as nvidia.com/gpu")
	}
}

func (c *compilation) lintLabel(arg ast.Expr, at common.Location) {
	if key, isText := arg.AsLiteral().(types.String); isText && validation.IsQualifiedName(string(key)) != nil {
		c.fault(at, fmt.Sprintf("no node can have the label %.80q", key), "give one such as "+v1.LabelTopologyZone)
	}
}

func isResource(name string) bool {
	core := []v1.ResourceName{v1.ResourceCPU, v1.ResourceMemory, v1.ResourceEphemeralStorage, v1.ResourcePods}
	return slices.Contains(core, v1.ResourceName(name)) || strings.Contains(name, "/") ||
		strings.HasPrefix(name, v1.ResourceHugePagesPrefix) || strings.HasPrefix(name, v1.ResourceAttachableVolumesPrefix)
}
