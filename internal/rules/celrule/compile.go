package celrule

import (
	"fmt"
	"slices"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/checker"
	"github.com/google/cel-go/common"
	"github.com/google/cel-go/common/types"
	"k8s.io/apiserver/pkg/cel/library"
)

// A Source is a rule as a Policy gives it.
type Source struct {
	Name, Expression, When, Message string
}

// A Fault is one thing wrong with a [Source].
type Fault struct {
	Key        string // the key in the Policy, such as "expression"
	Cause, Fix string
}

const expressionKey, whenKey = "expression", "when"

// maxCost is the most that an expression may cost, in CEL's units of about one per operation. The cost is estimated
// when the rule is loaded, and enforced when it runs.
const maxCost = 100_000

// The sizes that the cost estimate assumes for the lists, maps and strings of API objects.
const assumedElements, assumedContainers, assumedCharacters = 32, 4, 256

type assumedSizes struct{}

func (assumedSizes) EstimateSize(node checker.AstNode) *checker.SizeEstimate {
	shortLists := []string{"containers", "initContainers", "names"} // the names of an image
	if path := node.Path(); len(path) > 0 && slices.Contains(shortLists, path[len(path)-1]) {
		return &checker.SizeEstimate{Max: assumedContainers}
	}
	switch node.Type().Kind() {
	case types.ListKind, types.MapKind:
		return &checker.SizeEstimate{Max: assumedElements}
	case types.StringKind, types.BytesKind, types.DynKind:
		return &checker.SizeEstimate{Max: assumedCharacters}
	}
	return &checker.SizeEstimate{Min: 1, Max: 1}
}

func (assumedSizes) EstimateCallCost(string, string, *checker.AstNode, []checker.AstNode) *checker.CallEstimate {
	return nil
}

// A compilation compiles either the expression or the when of a [Source], and collects its faults.
type compilation struct {
	*Compiler
	env       *cel.Env
	key, text string
	faults    []Fault
	inlined   bool // variables have been replaced, so positions no longer refer to the text
}

// compile returns nil if it finds a fault. The result must have one of the kinds, which wanted puts into words.
func (c *compilation) compile(wanted string, kinds ...types.Kind) *program {
	if strings.TrimSpace(c.text) == "" {
		c.fault(common.NoLocation, "it is missing or empty", "write one that gives "+wanted)
		return nil
	}
	checked := c.check()
	if checked == nil {
		return nil
	}
	if gives := checked.OutputType(); gives.Kind() != types.DynKind && !slices.Contains(kinds, gives.Kind()) {
		c.fault(common.NoLocation, "it gives a value of type "+gives.String(), "make it give "+wanted)
	}
	if cost, err := c.estimate(checked); err != nil || cost > maxCost {
		c.fault(common.NoLocation, fmt.Sprintf("it could cost %d for each node, and the limit is %d", cost, maxCost), "nest fewer loops")
	}
	c.lint(checked.NativeRep())
	if c.faults != nil {
		return nil
	}
	p := c.takeApart(checked.NativeRep())
	if c.faults != nil {
		return nil
	}
	return p
}

// check parses the text, checks its types and replaces its variables. It returns nil if it finds a fault.
func (c *compilation) check() *cel.Ast {
	checked, issues := c.env.Compile(c.text)
	if c.report(issues) {
		return nil
	}
	return c.inline(checked)
}

// report adds the first of the issues as a fault, since the later ones mostly follow from it. It returns false if there are none.
func (c *compilation) report(issues *cel.Issues) bool {
	errs := issues.Errors()
	if len(errs) > 0 {
		cause := strings.TrimSuffix(errs[0].Message, " (in container '')")
		c.fault(errs[0].Location, fmt.Sprintf("%.200s", cause), c.fixFor(cause))
	}
	return len(errs) > 0
}

func (c *compilation) estimate(checked *cel.Ast) (most uint64, err error) {
	cost, err := c.env.EstimateCost(checked, &library.CostEstimator{SizeEstimator: assumedSizes{}})
	return cost.Max, err
}

func (c *compilation) fault(at common.Location, cause, fix string) {
	if lines := strings.Split(c.text, "\n"); !c.inlined && at.Line() > 0 && at.Line() <= len(lines) {
		line := []rune(lines[at.Line()-1])
		rest := string(line[min(max(at.Column(), 0), len(line)):])
		if rest == "" {
			cause = fmt.Sprintf("at the end of its line %d: %s", at.Line(), cause)
		} else {
			cause = fmt.Sprintf("at its line %d, column %d, %.24q: %s", at.Line(), at.Column()+1, rest, cause)
		}
	}
	c.faults = append(c.faults, Fault{c.key, cause, fix})
}
