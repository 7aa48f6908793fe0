package scene

import (
	"fmt"
	"os"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// read takes a scene from a List in JSON, and keeps up to the given number of its pending pods.
// Every object must be in the default namespace, or in none.
func read(path string, pending int) (*Scene, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	decoder := scheme.Codecs.UniversalDeserializer()
	list := &v1.List{}
	if _, _, err := decoder.Decode(text, nil, list); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	s := &Scene{MayNotFit: true}
	for i, item := range list.Items {
		obj, _, err := decoder.Decode(item.Raw, nil, nil)
		if err != nil {
			return nil, fmt.Errorf("%s: items[%d]: %w", path, i, err)
		}
		switch obj := obj.(type) {
		case *v1.Namespace:
		case *v1.Node:
			s.Nodes = append(s.Nodes, obj)
		case *v1.Pod:
			obj.Spec.SchedulerName = "berth"
			if obj.Spec.NodeName != "" {
				s.Running = append(s.Running, obj)
			} else if len(s.Pending) < pending {
				s.Pending = append(s.Pending, obj)
			}
		case client.Object:
			s.Others = append(s.Others, obj)
		}
	}
	return s, nil
}
