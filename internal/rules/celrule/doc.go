// Package celrule makes predicates and priorities of CEL expressions.
//
// Start at [Compiler]. It takes an expression apart into its inputs: the largest
// parts that read only the pod, those that read only the node's object, and the
// figures that come from the engine. What remains is a function of those, so their
// values say which pods and nodes share an answer, and it is run once for each.
package celrule
