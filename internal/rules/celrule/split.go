package celrule

import (
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"k8s.io/apiserver/pkg/cel/library"

	"github.com/berth-scheduler/berth/algorithm"
)

// A program is an expression that has been split into its inputs and the rest.
type program struct {
	schema *schema
	inputs []input
	// rest is the expression with a variable in the place of each input: @0, @1 and so on.
	rest  *subexpr
	parts algorithm.Parts

	readsNamespace bool
}

// An input is a subexpression that was replaced by a variable. Exactly one of ofPod, ofNode and engineCall is set.
type input struct {
	text          string
	ofPod, ofNode *subexpr
	engineCall    *engineCall
}

// A splitter replaces the inputs of a checked expression by variables.
type splitter struct {
	*compilation
	tree    *ast.AST
	program *program
}

func (c *compilation) takeApart(tree *ast.AST) *program {
	s := splitter{c, tree, &program{schema: c.schema, parts: partsOf(tree)}}
	ast.PreOrderVisit(tree.Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		s.program.readsNamespace = s.program.readsNamespace || strings.TrimPrefix(e.AsIdent(), ".") == namespaceName
	}))
	s.split(tree.Expr(), nil)
	s.program.rest = s.plan(tree.Expr())
	return s.program
}

// split replaces the inputs in e by variables. The loopVars are those of the loops around e.
func (s splitter) split(e ast.Expr, loopVars []string) {
	var in input
	reads := readsOf(e, loopVars, nil)
	switch {
	case isEngineCall(e):
		in.engineCall = s.engineCall(e, loopVars)
	case reads == readsPod:
		in.ofPod = s.plan(e)
	case reads == readsNode:
		in.ofNode = s.plan(e)
	default:
		s.splitChildren(e, loopVars)
		return
	}
	in.text, _ = cel.ExprToString(e, s.tree.SourceInfo()) // it is only for explanations
	name := "@" + strconv.Itoa(len(s.program.inputs))
	e.SetKindCase(ast.NewExprFactory().NewIdent(e.ID(), name))
	s.tree.SetReference(e.ID(), ast.NewIdentReference(name, nil))
	s.program.inputs = append(s.program.inputs, in)
}

func (s splitter) splitChildren(e ast.Expr, loopVars []string) {
	age, threshold := s.ageComparison(e, loopVars)
	for child, declared := range children(e) {
		s.split(child, slices.Concat(loopVars, declared))
		if child == age {
			call := s.program.inputs[len(s.program.inputs)-1].engineCall
			call.args = append(call.args, threshold)
		}
	}
}

// ageComparison takes apart a comparison of node.age() with something that is the same for every node.
// Its result changes at a time that can be worked out. For any other expression it returns nil.
func (s splitter) ageComparison(e ast.Expr, loopVars []string) (age ast.Expr, threshold *subexpr) {
	comparisons := []string{
		operators.Less, operators.LessEquals, operators.Greater, operators.GreaterEquals, operators.Equals, operators.NotEquals,
	}
	if !slices.Contains(comparisons, e.AsCall().FunctionName()) {
		return nil, nil
	}
	args := e.AsCall().Args()
	for i, arg := range args {
		if other := args[1-i]; arg.AsCall().FunctionName() == ageName && readsOf(other, loopVars, nil)&^readsPod == 0 {
			return arg, s.plan(other)
		}
	}
	return nil, nil
}

// engineCall compiles the arguments of a call. They may depend only on the pod, so that the call can be
// prepared before any node is looked at.
func (s splitter) engineCall(e ast.Expr, loopVars []string) *engineCall {
	call := &engineCall{name: e.AsCall().FunctionName()}
	for arg := range children(e) {
		at := s.tree.SourceInfo().GetStartLocation(arg.ID())
		reads := readsOf(arg, loopVars, nil)
		if arg.Kind() == ast.IdentKind && reads == readsNode {
			continue // the variable node itself
		}
		if reads&^readsPod != 0 {
			const fix = "write them out, with no variable of a loop or of cel.bind, and node only as itself"
			s.fault(at, "the arguments of "+call.name+" can depend only on the pod", fix)
			continue
		}
		compiled := s.plan(arg)
		call.args = append(call.args, compiled)
		if reads == 0 && compiled.whole != nil { // a constant, whose errors can be reported at once
			value, _ := evaluate(compiled.whole, cel.NoVars())
			if err, failed := value.(*types.Err); failed {
				s.fault(at, err.Error(), "correct the expression")
			}
		}
	}
	return call
}

// plan compiles e so that it can be evaluated by itself.
func (s splitter) plan(e ast.Expr) *subexpr {
	alone := func() *ast.AST {
		copied := ast.NewAST(ast.NewExprFactory().CopyExpr(e), s.tree.SourceInfo())
		return ast.NewCheckedAST(copied, s.tree.TypeMap(), s.tree.ReferenceMap())
	}
	program := func(options ...cel.ProgramOption) cel.Program {
		p, err := s.env.PlanProgram(alone(), append(options, cel.EvalOptions(cel.OptOptimize))...)
		if err != nil && s.faults == nil {
			s.fault(s.tree.SourceInfo().GetStartLocation(e.ID()), err.Error(), "correct the expression")
		}
		return p
	}
	if !hasLoop(e) && s.isEstimatedTrivial(alone()) { // counting the cost takes longer than most expressions do
		return &subexpr{whole: program()}
	}
	upTo := func(cost uint64) cel.Program {
		return program(cel.CostTracking(&library.CostEstimator{}), cel.CostLimit(cost))
	}
	return &subexpr{whole: upTo(maxCost), small: upTo(smallCost), quick: upTo(quickCost)}
}

func (s splitter) isEstimatedTrivial(tree *ast.AST) bool {
	checked, err := ast.ToProto(tree)
	if err != nil {
		return false
	}
	cost, err := s.estimate(cel.CheckedExprToAst(checked))
	return err == nil && cost <= trivialCost
}

// reads is a set of the things that a subexpression depends on.
type reads uint8

const (
	readsPod reads = 1 << iota
	readsNode
	readsEngine
	readsLoop // the variable of a loop around it
)

// readsOf returns what e depends on. The outer variables are declared by loops around the subexpression of interest,
// and the inner ones by loops within it.
func readsOf(e ast.Expr, outer, inner []string) (r reads) {
	name := e.AsIdent()
	switch {
	case isEngineCall(e):
		r = readsEngine
	case e.Kind() != ast.IdentKind || slices.Contains(inner, name):
	case slices.Contains(outer, name):
		r = readsLoop
	case strings.TrimPrefix(name, ".") == nodeName:
		r = readsNode
	case slices.Contains([]string{podName, namespaceName, peersName, siblingsName}, strings.TrimPrefix(name, ".")):
		r = readsPod
	}
	for child, declared := range children(e) {
		r |= readsOf(child, outer, slices.Concat(inner, declared))
	}
	return r
}

func hasLoop(e ast.Expr) (found bool) {
	ast.PreOrderVisit(e, ast.NewExprVisitor(func(e ast.Expr) { found = found || e.Kind() == ast.ComprehensionKind }))
	return found
}

// children yields each child of e, with the variables that e declares for it.
func children(e ast.Expr) iter.Seq2[ast.Expr, []string] {
	var plain []ast.Expr
	switch e.Kind() {
	case ast.ComprehensionKind:
		loop := e.AsComprehension()
		all := []string{loop.AccuVar(), loop.IterVar(), loop.IterVar2()}
		return func(yield func(ast.Expr, []string) bool) {
			_ = yield(loop.IterRange(), nil) && yield(loop.AccuInit(), nil) &&
				yield(loop.LoopCondition(), all) && yield(loop.LoopStep(), all) && yield(loop.Result(), all[:1])
		}
	case ast.CallKind:
		if e.AsCall().IsMemberFunction() {
			plain = append(plain, e.AsCall().Target())
		}
		plain = append(plain, e.AsCall().Args()...)
	case ast.SelectKind:
		plain = append(plain, e.AsSelect().Operand())
	case ast.ListKind:
		plain = e.AsList().Elements()
	case ast.MapKind:
		for _, entry := range e.AsMap().Entries() {
			plain = append(plain, entry.AsMapEntry().Key(), entry.AsMapEntry().Value())
		}
	case ast.StructKind:
		for _, entry := range e.AsStruct().Fields() {
			plain = append(plain, entry.AsStructField().Value())
		}
	}
	return func(yield func(ast.Expr, []string) bool) {
		for _, child := range plain {
			if !yield(child, nil) {
				return
			}
		}
	}
}
