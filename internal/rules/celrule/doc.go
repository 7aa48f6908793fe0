// Package celrule makes predicates and priorities of CEL expressions.
//
// Start at [Compiler]. To avoid evaluating an expression for every pod on every node, it splits the
// expression (split.go) into three kinds of input:
//
//   - the largest subexpressions that read only the pod and its namespace
//   - the largest that read only the Node object
//   - calls that the engine answers, such as node.free('cpu') or peers.count() (enginecall.go)
//
// The rest of the expression depends only on those inputs. So it is evaluated once for each distinct set
// of their values (run.go), and all the pods and nodes with those values share the answer.
package celrule
