package celrule

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common"
	"github.com/google/cel-go/common/ast"
)

// Each use of a variable is replaced by the variable's expression before a rule is split. So a rule that uses
// variables is cached exactly as if it had been written out, and a variable that is not reached is not evaluated.

// maxNodes limits the size of an expression once its variables have been replaced, which can double with each variable.
const maxNodes = 10_000

// Define adds a variable, which later variables and all rules can use as variables.NAME.
func (c *Compiler) Define(name, expression string) []Fault {
	qualified := variablesName + "." + name
	_, isTaken := c.variables[qualified]
	switch {
	case !regexp.MustCompile(`^[A-Za-z_]\w*$`).MatchString(name):
		return []Fault{{"name", fmt.Sprintf("%.80q cannot be used in an expression", name), "use letters, digits and _, as in teamLabel"}}
	case isTaken:
		return []Fault{{"name", fmt.Sprintf("an earlier variable is named %.80q too", name), "rename one of them"}}
	}
	variable := compilation{Compiler: c, env: c.whole, key: expressionKey, text: expression}
	var checked *cel.Ast
	if strings.TrimSpace(expression) == "" {
		variable.fault(common.NoLocation, "it is missing or empty", "write one")
	} else {
		checked = variable.check()
	}
	gives := cel.DynType
	if checked != nil {
		variable.lint(checked.NativeRep())
		gives = checked.OutputType()
	}
	if variable.faults != nil {
		checked = nil
	}
	c.variables[qualified] = checked
	// Extending fails only for a name that is declared already.
	c.whole, _ = c.whole.Extend(cel.Variable(qualified, gives))
	c.podOnly, _ = c.podOnly.Extend(cel.Variable(qualified, gives))
	return variable.faults
}

// inline replaces the variables in a checked expression. It returns nil if it finds a fault, or if one of them has one.
func (c *compilation) inline(checked *cel.Ast) *cel.Ast {
	uses := c.usesIn(checked.NativeRep())
	if len(uses) == 0 {
		return checked
	}
	size := sizeOf(checked.NativeRep())
	for _, use := range uses {
		variable := c.variables[use.AsIdent()]
		if variable == nil {
			return nil
		}
		if hidden := hiddenAt(use); hidden != "" {
			cause := fmt.Sprintf("%s is used where a loop has taken the name %s", use.AsIdent(), hidden)
			c.fault(common.NoLocation, cause, "rename the loop's variable")
			return nil
		}
		size += sizeOf(variable.NativeRep())
		if size > maxNodes {
			c.fault(common.NoLocation, fmt.Sprintf("with its variables written out, it has over %d parts", maxNodes), "use each variable less often")
			return nil
		}
	}
	optimizer, _ := cel.NewStaticOptimizer(inliner{c.Compiler}) // it fails only for an argument of another type
	inlined, issues := optimizer.Optimize(c.env, checked)
	c.inlined = true
	if c.report(issues) {
		return nil
	}
	return inlined
}

func (c *Compiler) usesIn(tree *ast.AST) []ast.NavigableExpr {
	return ast.MatchDescendants(ast.NavigateAST(tree), func(e ast.NavigableExpr) bool {
		_, isVariable := c.variables[e.AsIdent()]
		return isVariable
	})
}

func sizeOf(tree *ast.AST) int {
	return len(ast.MatchDescendants(ast.NavigateAST(tree), ast.AllMatcher()))
}

// hiddenAt returns a name such as node that a loop around e has given another meaning, or "".
func hiddenAt(e ast.NavigableExpr) string {
	for outer, ok := e.Parent(); ok; outer, ok = outer.Parent() {
		if outer.Kind() != ast.ComprehensionKind {
			continue
		}
		loop := outer.AsComprehension()
		for _, name := range []string{loop.IterVar(), loop.IterVar2(), loop.AccuVar()} {
			if slices.Contains([]string{podName, nodeName, namespaceName, peersName, siblingsName}, name) {
				return name
			}
		}
	}
	return ""
}

// An inliner is a [cel.ASTOptimizer]. CEL's own would use cel.bind for a variable that occurs twice, which hides what it reads.
type inliner struct{ *Compiler }

func (in inliner) Optimize(ctx *cel.OptimizerContext, tree *ast.AST) *ast.AST {
	for _, use := range in.usesIn(tree) {
		ctx.UpdateExpr(use, ctx.CopyASTAndMetadata(in.variables[use.AsIdent()].NativeRep()))
	}
	return tree
}

func (c *compilation) fixForVariable() string {
	if len(c.variables) == 0 {
		return "define it first, under the Policy's variables"
	}
	return "use one that has been defined by then: " + strings.Join(slices.Sorted(maps.Keys(c.variables)), ", ")
}
