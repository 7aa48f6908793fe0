// Extender is a kube-scheduler extender with one predicate and one priority of
// its own. "berth extender config" prints the scheduler's side of the set-up.
package main

import (
	"context"
	"errors"
	"log"
	"net/http"
	"os"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/factory"
	"github.com/berth-scheduler/berth/policy"
)

// oneTenant keeps tenants off each other's nodes. Because it looks at a node's pods, the extender makes each call
// wait until the earlier pods that could change the answer are bound.
func oneTenant(pod *v1.Pod, node *algorithm.Node) (fits bool, reason string, err error) {
	for _, other := range node.Pods() {
		ours, theirs := pod.Labels["tenant"], other.Labels["tenant"]
		if ours != "" && theirs != "" && ours != theirs {
			return false, "node(s) had another tenant's pods", nil
		}
	}
	return true, "", nil
}

func greenPower(_ *v1.Pod, node *algorithm.Node) (score int64, err error) {
	switch node.Labels["power"] {
	case "wind":
		return algorithm.MaxScore, nil
	case "mixed":
		return algorithm.MaxScore / 2, nil
	}
	return 0, nil
}

func ownRules() (*factory.Registry, *policy.Policy, error) {
	rules := factory.NewRegistry()
	err := errors.Join(
		rules.RegisterFitPredicate("OneTenant", oneTenant),
		rules.RegisterPriorityFunction("GreenPower", greenPower, 1),
	)
	p := &policy.Policy{
		Predicates: []policy.Predicate{{Name: "OneTenant"}},
		Priorities: []policy.Priority{{Name: "GreenPower", Weight: 1}},
	}
	return rules, p, err
}

func main() {
	rules, p, err := ownRules()
	if err != nil {
		log.Fatal(err)
	}
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG")) // if that is unset, use the in-cluster configuration
	if err != nil {
		log.Fatal(err)
	}
	f := factory.NewConfigFactory(kubernetes.NewForConfigOrDie(config), factory.Options{Registry: rules})
	e, err := f.CreateExtender(p, factory.ExtenderOptions{})
	if err != nil {
		log.Fatal(err)
	}
	go func() { log.Fatal(e.Run(context.Background())) }()
	server := &http.Server{Addr: "127.0.0.1:8888", Handler: e, ReadTimeout: 30 * time.Second}
	log.Fatal(server.ListenAndServe())
}
