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
	last, isText := args[len(args)-1].AsLiteral().(types.String)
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
	case requestName, allocatableName, usedName, freeName:
		if isText && !isResource(string(last)) {
			c.fault(at, fmt.Sprintf("there is no resource %.80q", last), "use cpu, memory, ephemeral-storage, pods, or one such as nvidia.com/gpu")
		}
	case countInName:
		if isText && validation.IsQualifiedName(string(last)) != nil {
			c.fault(at, fmt.Sprintf("no node can have the label %.80q", last), "give one such as "+v1.LabelTopologyZone)
		}
	}
}

func isResource(name string) bool {
	core := []v1.ResourceName{v1.ResourceCPU, v1.ResourceMemory, v1.ResourceEphemeralStorage, v1.ResourcePods}
	return slices.Contains(core, v1.ResourceName(name)) || strings.Contains(name, "/") ||
		strings.HasPrefix(name, v1.ResourceHugePagesPrefix) || strings.HasPrefix(name, v1.ResourceAttachableVolumesPrefix)
}
