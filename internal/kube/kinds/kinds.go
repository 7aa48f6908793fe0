// Package kinds has the one table of the kinds of object that berth reads. Watches, dumps,
// snapshots, the chart's rights and the manual all follow it. Start at table.go.
package kinds

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-scheduler/berth/algorithm"
)

// An Object is an API object of any kind.
type Object interface {
	metav1.Object
	runtime.Object
}

// A Kind is one row of the table. It is in the version that berth holds it in.
type Kind struct {
	// GroupVersionKind has the name of the Go type as its Kind, which no other row has. See [Kind.InManifests].
	schema.GroupVersionKind
	// Plural and Short are kubectl's names for it.
	Plural, Short string
	Namespaced    bool
	Topic         Topic

	// APIVersions are those that berth can read it in, its own first.
	APIVersions []string
	// FileVersions are read from files only, where any fields that its own version lacks are ignored.
	FileVersions []string
	// Optional says that some servers lack it.
	Optional bool
	// ReadBy, if set, reports whether a release's kube-scheduler reads this kind. In other releases its role does
	// not allow that.
	ReadBy func(algorithm.Behaviour) bool
	// Written says that a scheduler writes these, so that a new leader has to list them again.
	Written bool
	// Polled says that it is a kind of metrics.k8s.io, which can be listed but not watched. Its Plural is that of another kind too.
	Polled bool

	writtenAs string // its kind in manifests, if that is not the name of its type
	goType    reflect.Type
	listWatch func(namespace string) *cache.ListWatch
}

// A Topic names what a plan cannot take into account if a kind cannot be read.
type Topic string

// The topics.
const (
	Room        Topic = "what room there is"
	Tenancy     Topic = "affinity across namespaces"
	Spreading   Topic = "default spreading"
	Workloads   Topic = "workloads"
	Autoscaling Topic = "autoscaling"
	Budgets     Topic = "disruption budgets"
	Admission   Topic = "what admission does to new pods"
	Storage     Topic = "volumes"
	Devices     Topic = "devices"
	Gangs       Topic = "gangs"
	Load        Topic = "measured use"
)

// The names of the kinds that have pods, and of pods and nodes.
const (
	Node                  = "Node"
	Pod                   = "Pod"
	Deployment            = "Deployment"
	ReplicaSet            = "ReplicaSet"
	ReplicationController = "ReplicationController"
	StatefulSet           = "StatefulSet"
	DaemonSet             = "DaemonSet"
	Job                   = "Job"
	CronJob               = "CronJob"
)

// HelmHook is the annotation that says when Helm runs an object, such as "pre-install,pre-upgrade".
const HelmHook = "helm.sh/hook"

// All returns the table, for uses that need no server.
func All() []Kind { return slices.Clone(withoutServer()) }

//nolint:gochecknoglobals // it never changes, and plans look up a kind for each pod
var withoutServer = sync.OnceValue(func() []Kind { return On(&kubernetes.Clientset{}) })

// Find returns the row with this Kind.
func Find(table []Kind, name algorithm.Kind) (Kind, bool) {
	i := slices.IndexFunc(table, func(k Kind) bool { return k.Kind == string(name) })
	if i < 0 {
		return Kind{}, false
	}
	return table[i], true
}

// ListWatch covers one namespace or, with "", all of them. The row must have come from [On].
func (k Kind) ListWatch(namespace string) *cache.ListWatch { return k.listWatch(namespace) }

// InManifests returns the apiVersion and kind that its objects have.
func (k Kind) InManifests() schema.GroupVersionKind {
	return k.GroupVersion().WithKind(cmp.Or(k.writtenAs, k.Kind))
}

// New returns an empty object.
func (k Kind) New() Object { return reflect.New(k.goType).Interface().(Object) }

// Resource names the kind as kubectl and roles do, such as "deployments.apps".
func (k Kind) Resource() string {
	return schema.GroupResource{Group: k.Group, Resource: k.Plural}.String()
}

// Named finds a kind by any of the words that kubectl takes, such as "deploy" or "Deployment.v1.apps".
func Named(word string) (Kind, bool) {
	name, group, _ := strings.Cut(strings.ToLower(word), ".")
	for _, k := range withoutServer() {
		nameMatches := name != "" && (strings.EqualFold(name, k.Kind) || name == k.Plural || name == k.Short)
		if nameMatches && slices.Contains([]string{"", k.Group, k.Version + "." + k.Group}, group) {
			return k, true
		}
	}
	return Kind{}, false
}

// Of returns the name of an object's kind.
func Of(obj metav1.Object) string { return reflect.TypeOf(obj).Elem().Name() }

// HandWritten reports whether an object has never been through an API server.
func HandWritten(obj metav1.Object) bool {
	return obj.GetResourceVersion() == "" && obj.GetCreationTimestamp().Time.IsZero()
}
