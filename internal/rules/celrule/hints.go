package celrule

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/internal/config/nearest"
)

// usages returns an example for each variable and function that berth adds to CEL.
func usages() map[string]string {
	return map[string]string{
		podName:         "pod.metadata.name",
		nodeName:        "node.metadata.name",
		peersName:       "peers.count()",
		siblingsName:    "siblings.count()",
		podsName:        "pods('app=web').count()",
		requestName:     "pod.request('cpu')",
		allocatableName: "node.allocatable('cpu')",
		usedName:        "node.used('cpu')",
		freeName:        "node.free('cpu')",
		startingName:    "node.starting()",
		countName:       "peers.count()",
		countOnName:     "peers.countOn(node)",
		namespaceName:   "namespaceObject.metadata.labels",
		limitName:       "pod.limit('memory')",
		limitsName:      "node.limits('memory')",
		ageName:         "node.age() < duration('24h')",
		usageName:       "node.usage('cpu')",
		requestedName:   "peers.requested('cpu')",
		requestedOnName: "peers.requestedOn(node, 'cpu')",
		requestedInName: "peers.requestedIn(node, 'rack', 'cpu')",
		countInName:     "peers.countIn(node, 'rack')",
	}
}

// fixFor suggests a fix for a message of CEL's type checker. The first quoted word of the message is the name at
// fault.
func (c *compilation) fixFor(message string) string {
	name := append(strings.Split(message, "'"), "")[1]
	isField := strings.HasPrefix(message, "undefined field")
	isName := strings.HasPrefix(message, "undeclared reference")
	usage, isOwn := usages()[name]
	var known []string
	switch {
	case isField && isHidden(name):
		return "use another field, since rules cannot read this one"
	case isName && isOwn && c.key == whenKey:
		return "move it to the expression, since when reads only the pod and its namespace"
	case isName && name == "now":
		return "rules cannot read the clock; use node.age(), or give a predicate a relaxAfter"
	case isName && name == variablesName:
		return c.fixForVariable()
	case isOwn:
		return "write it as in " + usage
	case isField && c.schema.pathsTo(name) != nil:
		return "did you mean " + strings.Join(c.schema.pathsTo(name), " or ") + "?"
	case isField:
		known = c.schema.fieldNames()
	case isName:
		known = slices.Collect(maps.Keys(usages()))
	case strings.Contains(message, podSetType().TypeName()):
		return "count them, as in " + usages()[countName]
	case strings.Contains(message, "Quantity"):
		return "amounts are whole numbers, so add .asInteger(), or write millicores for cpu"
	case strings.Contains(message, "double") && strings.Contains(message, "int"):
		return "make both sides alike with double(...) or int(...)"
	}
	if meant, ok := nearest.Among(name, known); ok && meant != name {
		return fmt.Sprintf("did you mean %q?", meant)
	}
	return "correct the expression"
}
