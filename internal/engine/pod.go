package engine

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-scheduler/berth/internal/engine/requests"
)

// A PodID identifies a pod. The UID tells it from earlier and later pods of the same name.
type PodID struct {
	Namespace, Name string
	UID             types.UID
}

// IDOf returns a pod's identity.
func IDOf(pod metav1.Object) PodID {
	return PodID{Namespace: pod.GetNamespace(), Name: pod.GetName(), UID: pod.GetUID()}
}

// String returns "namespace/name".
func (id PodID) String() string { return id.Namespace + "/" + id.Name }

// Finished reports whether the pod has Succeeded or Failed, and so holds nothing.
func Finished(pod *v1.Pod) bool {
	return pod.Status.Phase == v1.PodSucceeded || pod.Status.Phase == v1.PodFailed
}

// A Pod is a pod being judged: the whole API object, and what several rules
// would otherwise each derive from it. Rules must not modify it.
type Pod struct {
	*v1.Pod

	// Requests is what a node must have free, sorted by name. It has no zero amounts, and always includes 1 of the
	// resource "pods".
	Requests []Request
	// HostPorts are those of the regular containers and sidecars.
	HostPorts []HostPort
	// Terms are the pod's affinity and anti-affinity towards other pods.
	Terms []Term
	// TermsErr is set if some terms could not be parsed, and so are missing from Terms.
	TermsErr error
}

// NewPod works out a pod's requests, ports and terms. A rule needs it only for a pod other than the one being judged.
func NewPod(pod *v1.Pod) *Pod {
	p := &Pod{Pod: pod, Requests: requestsIn(requests.ToFit(pod)), HostPorts: hostPortsOf(pod)}
	p.Terms, p.TermsErr = termsOf(pod)
	return p
}

// Request returns the amount of one resource in Requests, or 0.
func (p *Pod) Request(name v1.ResourceName) int64 { return amountIn(p.Requests, name) }

// Limit returns the pod's limit of one resource, in the units of a [Request]. A container without a limit adds nothing.
func (p *Pod) Limit(name v1.ResourceName) int64 {
	return requests.Amount(name, requests.Limits(p.Pod)[name])
}

func amountIn(list []Request, name v1.ResourceName) int64 {
	for _, r := range list {
		if r.Name == name {
			return r.Amount
		}
	}
	return 0
}

// A Request is an amount of a resource: millicores of cpu, whole units of the rest.
type Request struct {
	Name   v1.ResourceName
	Amount int64
}

// Quantity returns the amount as a manifest would state it, such as "1500m".
func (r Request) Quantity() string { return requests.Format(r.Name, r.Amount) }

func requestsIn(list v1.ResourceList) []Request {
	return appendAmounts(append(make([]Request, 0, len(list)+1), Request{v1.ResourcePods, 1}), list)
}

func limitsOf(pod *v1.Pod) []Request { return appendAmounts(nil, requests.Limits(pod)) }

// appendAmounts adds the amounts that count, and sorts the result.
func appendAmounts(out []Request, list v1.ResourceList) []Request {
	for name, q := range list {
		if amount := requests.Amount(name, q); amount > 0 && requests.IsTracked(name) {
			out = append(out, Request{name, amount})
		}
	}
	slices.SortFunc(out, func(a, b Request) int { return cmp.Compare(a.Name, b.Name) })
	return out
}

// AnyIP is the address of a host port that is open on every interface.
const AnyIP = "0.0.0.0"

// A HostPort is a port that a pod opens on its node. No field is empty.
type HostPort struct {
	IP       string
	Protocol v1.Protocol
	Port     int32
}

// Clashes reports whether two ports cannot both be open. Unlike kube-scheduler,
// it knows that a port on "::" is open on every IPv6 address.
func (a HostPort) Clashes(b HostPort) bool {
	return a.Port == b.Port && a.Protocol == b.Protocol && (a.covers(b.IP) || b.covers(a.IP))
}

func (a HostPort) covers(ip string) bool {
	return a.IP == ip || a.IP == AnyIP || a.IP == "::" && strings.Contains(ip, ":")
}

// canonicalIP gives each address one spelling.
func canonicalIP(text string) string {
	if address, err := netip.ParseAddr(text); err == nil {
		return address.Unmap().String()
	}
	return text
}

func hostPortsOf(pod *v1.Pod) []HostPort {
	var out []HostPort
	for c := range requests.LongRunning(pod) {
		for _, p := range c.Ports {
			if p.HostPort > 0 {
				ip := canonicalIP(cmp.Or(p.HostIP, AnyIP))
				out = append(out, HostPort{ip, cmp.Or(p.Protocol, v1.ProtocolTCP), p.HostPort})
			}
		}
	}
	return out
}
