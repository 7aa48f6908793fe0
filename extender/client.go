package extender

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/scheduler/binding"
	"github.com/berth-scheduler/berth/policy"
)

// A Client calls one extender as kube-scheduler does. It is an [algorithm.Extender],
// and comes from [NewClients].
type Client struct {
	config   policy.Extender
	endpoint *endpoint
}

// Wants reports whether the pod uses one of the extender's managed resources, if it has any.
func (c *Client) Wants(pod *v1.Pod) bool {
	if len(c.config.ManagedResources) == 0 {
		return true
	}
	for _, container := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
		for _, resource := range c.config.ManagedResources {
			_, requested := container.Resources.Requests[v1.ResourceName(resource.Name)]
			_, limited := container.Resources.Limits[v1.ResourceName(resource.Name)]
			if requested || limited {
				return true
			}
		}
	}
	return false
}

// filterResult takes only the names of the nodes that come back whole. They stay
// berth's own nodes, with their pods.
type filterResult struct {
	Nodes *struct {
		Items []struct{ Metadata struct{ Name string } }
	}
	NodeNames                               *[]string
	FailedNodes, FailedAndUnresolvableNodes map[string]string
	Error                                   string
}

// Filter refuses every node that the reply does not list as passing.
func (c *Client) Filter(ctx context.Context, pod *v1.Pod, nodes []*v1.Node) (map[string]algorithm.Reason, error) {
	if c.config.FilterVerb == "" {
		return nil, nil
	}
	refusals := make(map[string]algorithm.Reason, len(nodes))
	err := offer(ctx, c, "filter", c.config.FilterVerb, pod, nodes, func(result filterResult) error {
		if result.Error != "" {
			return errors.New(result.Error)
		}
		for _, node := range nodes {
			text, unresolvable := result.FailedAndUnresolvableNodes[node.Name]
			refusals[node.Name] = algorithm.Reason{Text: cmp.Or(text, result.FailedNodes[node.Name]), Unresolvable: unresolvable}
		}
		var passed []string
		if c.config.NodeCacheCapable && result.NodeNames != nil {
			passed = *result.NodeNames
		} else if result.Nodes != nil {
			for _, node := range result.Nodes.Items {
				passed = append(passed, node.Metadata.Name)
			}
		}
		for _, name := range passed {
			if _, offered := refusals[name]; !offered {
				return fmt.Errorf("it passed the node %.300q, which was not offered", name)
			}
		}
		for _, name := range passed {
			delete(refusals, name)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return refusals, nil
}

// Prioritize puts the reply's 0 to 10 on the engine's scale. As in kube-scheduler,
// scores outside that range count, and those of a repeated node add up.
func (c *Client) Prioritize(ctx context.Context, pod *v1.Pod, nodes []*v1.Node) (map[string]int64, error) {
	if c.config.PrioritizeVerb == "" {
		return nil, nil
	}
	const farOut = 1 << 32 // beyond what the engine counts, yet safe to add up
	scores := make(map[string]int64, len(nodes))
	err := offer(ctx, c, "prioritize", c.config.PrioritizeVerb, pod, nodes, func(result extenderv1.HostPriorityList) error {
		for _, host := range result {
			scores[host.Host] += min(max(host.Score, -farOut), farOut) * (algorithm.MaxScore / topScore)
		}
		return nil
	})
	return scores, err
}

// bind asks the extender to bind the pod. An Error in the reply is a refusal: unlike any other
// failure, it shows that the extender has finished with the request.
func (c *Client) bind(ctx context.Context, pod algorithm.PodID, node string) error {
	request := extenderv1.ExtenderBindingArgs{PodName: pod.Name, PodNamespace: pod.Namespace, PodUID: pod.UID, Node: node}
	return call(ctx, c.endpoint, "bind", c.config.BindVerb, request, func(result extenderv1.ExtenderBindingResult) error {
		if result.Error != "" {
			return binding.Refusal(errors.New(result.Error))
		}
		return nil
	})
}

// offer is [call] with a pod and some nodes.
func offer[Reply any](ctx context.Context, c *Client, verb, path string, pod *v1.Pod, nodes []*v1.Node, use func(Reply) error) error {
	if c.config.NodeCacheCapable {
		names := make([]string, len(nodes))
		for i, node := range nodes {
			names[i] = node.Name
		}
		return call(ctx, c.endpoint, verb, path, extenderv1.ExtenderArgs{Pod: pod, NodeNames: &names}, use)
	}
	weight := int64(min(len(nodes), maxNodesUnderWay))
	if err := c.endpoint.nodesUnderWay.Acquire(ctx, weight); err != nil {
		return err
	}
	defer c.endpoint.nodesUnderWay.Release(weight)
	list := &v1.NodeList{Items: make([]v1.Node, len(nodes))}
	for i, node := range nodes {
		list.Items[i] = *node
	}
	return call(ctx, c.endpoint, verb, path, extenderv1.ExtenderArgs{Pod: pod, Nodes: list}, use)
}
