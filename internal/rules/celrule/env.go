package celrule

import (
	"fmt"
	"reflect"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/ext"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apiserver/pkg/cel/library"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine/requests"
)

// The names that an expression can use, besides those of CEL and its libraries.
const (
	podName       = "pod"
	nodeName      = "node"
	peersName     = "peers"
	siblingsName  = "siblings"
	podsName      = "pods"
	namespaceName = "namespaceObject"
	variablesName = "variables"

	requestName     = "request"
	allocatableName = "allocatable"
	usedName        = "used"
	freeName        = "free"
	startingName    = "starting"
	countName       = "count"
	countOnName     = "countOn"
	countInName     = "countIn"
	limitName       = "limit"
	limitsName      = "limits"
	ageName         = "age"
	usageName       = "usage"
	requestedName   = "requested"
	requestedOnName = "requestedOn"
	requestedInName = "requestedIn"
)

// A Compiler turns expressions into rules. The rules keep no state, so clusters can share them.
type Compiler struct {
	schema         *schema
	podOnly, whole *cel.Env
	variables      map[string]*cel.Ast // by the name that expressions use, such as "variables.team"; nil for one with faults
}

// NewCompiler returns a Compiler. That takes some milliseconds, so use one for a whole Policy.
func NewCompiler() (*Compiler, error) {
	s := &schema{byGoType: map[reflect.Type]*objectType{}, byName: map[string]*objectType{}}
	pod := s.typeOf(reflect.TypeFor[v1.Pod]())
	node := s.typeOf(reflect.TypeFor[v1.Node]())
	pods := podSetType()
	text := cel.StringType
	// A method without a binding is answered by the engine: see enginecall.go.
	intMethod := func(name string, args []*cel.Type, binding ...cel.OverloadOpt) cel.EnvOption {
		return cel.Function(name, cel.MemberOverload("berth_"+name, args, cel.IntType, binding...))
	}

	podOnly, err := cel.NewEnv(
		cel.OptionalTypes(), cel.CrossTypeNumericComparisons(true), cel.EnableMacroCallTracking(),
		cel.ASTValidators(cel.ValidateRegexLiterals(), cel.ValidateDurationLiterals(), cel.ValidateTimestampLiterals()),
		ext.Strings(ext.StringsVersion(2)), ext.Sets(), ext.Math(ext.MathVersion(1)),
		ext.Bindings(ext.BindingsVersion(0)), ext.TwoVarComprehensions(),
		library.Quantity(), library.Lists(), library.Regex(), library.SemverLib(library.SemverVersion(1)),
		func(env *cel.Env) (*cel.Env, error) { // last, since the libraries add their types to the provider that this wraps
			s.Provider = env.CELTypeProvider()
			return cel.CustomTypeProvider(s)(env)
		},
		cel.Variable(podName, pod),
		intMethod(requestName, []*cel.Type{pod, text}, cel.BinaryBinding(request)),
		intMethod(limitName, []*cel.Type{pod, text}, cel.BinaryBinding(limit)),
		cel.Variable(namespaceName, s.typeOf(reflect.TypeFor[namespace]())),
	)
	if err != nil {
		return nil, err
	}
	whole, err := podOnly.Extend(
		cel.Variable(nodeName, node), cel.Variable(peersName, pods), cel.Variable(siblingsName, pods),
		cel.Function(podsName,
			cel.Overload("berth_pods", []*cel.Type{text}, pods, cel.UnaryBinding(selectPodsInOwnNamespace)),
			cel.Overload("berth_pods_in", []*cel.Type{text, text}, pods, cel.BinaryBinding(selectPods))),
		intMethod(allocatableName, []*cel.Type{node, text}, cel.BinaryBinding(allocatable)),
		intMethod(usedName, []*cel.Type{node, text}),
		intMethod(freeName, []*cel.Type{node, text}),
		intMethod(startingName, []*cel.Type{node}),
		intMethod(countName, []*cel.Type{pods}),
		intMethod(countOnName, []*cel.Type{pods, node}),
		intMethod(countInName, []*cel.Type{pods, node, text}),
		intMethod(limitsName, []*cel.Type{node, text}),
		intMethod(usageName, []*cel.Type{node, text}),
		intMethod(requestedName, []*cel.Type{pods, text}),
		intMethod(requestedOnName, []*cel.Type{pods, node, text}),
		intMethod(requestedInName, []*cel.Type{pods, node, text, text}),
		cel.Function(ageName, cel.MemberOverload("berth_"+ageName, []*cel.Type{node}, cel.DurationType)),
	)
	return &Compiler{s, podOnly, whole, map[string]*cel.Ast{}}, err
}

// A podValue is the value of the variable pod.
type podValue struct {
	object
	pod *algorithm.Pod
}

// appendTo appends the pod to a cache key. It includes the computed requests, which can differ from what the visible
// fields imply.
func (p podValue) appendTo(key []byte) []byte {
	for _, r := range p.pod.Requests {
		key = appendValue(appendText(key, string(r.Name)), types.Int(r.Amount))
	}
	return p.object.appendTo(key)
}

func request(pod, name ref.Val) ref.Val {
	return types.Int(pod.(podValue).pod.Request(v1.ResourceName(name.(types.String))))
}

func limit(pod, name ref.Val) ref.Val {
	return types.Int(pod.(podValue).pod.Limit(v1.ResourceName(name.(types.String))))
}

func allocatable(node, name ref.Val) ref.Val {
	resource := v1.ResourceName(name.(types.String))
	amount := node.(object).value.Addr().Interface().(*v1.Node).Status.Allocatable[resource]
	return types.Int(requests.Amount(resource, amount))
}

// A namespace is the value of namespaceObject. It has only the fields that a cluster keeps.
type namespace struct {
	Metadata namespaceMetadata `json:"metadata"`
}

type namespaceMetadata struct {
	Name        string            `json:"name"`
	Labels      map[string]string `json:"labels"`
	Annotations map[string]string `json:"annotations"`
}

// podScope has the variables that depend on the pod alone.
type podScope struct {
	pod       podValue
	namespace ref.Val // nil unless the program reads it
}

// scopeOf fails if the program reads a namespace that the watch has yet to deliver. The pod is then tried again after a backoff.
func (p *program) scopeOf(pod *algorithm.Pod, v *algorithm.View) (podScope, error) {
	scope := podScope{pod: podValue{p.schema.valueOf(reflect.ValueOf(pod.Pod)).(object), pod}}
	if !p.readsNamespace {
		return scope, nil
	}
	found := v.Namespace(pod.Namespace)
	if found == nil {
		return scope, fmt.Errorf("the namespace %s is not known", pod.Namespace)
	}
	scope.namespace = p.schema.valueOf(reflect.ValueOf(namespace{namespaceMetadata{pod.Namespace, found.Labels, found.Annotations}}))
	return scope, nil
}

func (podScope) Parent() cel.Activation { return nil }

func (s podScope) ResolveName(name string) (any, bool) {
	switch name {
	case podName:
		return s.pod, true
	case namespaceName:
		return s.namespace, true
	}
	return podSet{name: name}, name == peersName || name == siblingsName
}

// nodeScope has the variable node.
type nodeScope struct{ node ref.Val }

func (nodeScope) Parent() cel.Activation { return nil }

func (s nodeScope) ResolveName(name string) (any, bool) { return s.node, name == nodeName }
