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

// oneTenant keeps tenants off each other's nodes. Because it looks at a node's
// pods, the handler holds it back until the earlier pods that matter are bound.
func oneTenant(pod *v1.Pod, node *algorithm.Node) (fits bool, reason string, err error) {
	for _, other := range node.Pods() {
		if ours, theirs := pod.Labels["tenant"], other.Labels["tenant"]; ours != "" && theirs != "" && ours != theirs {
			return false, "node(s) had another tenant's pods", nil
		}
	}
	return true, "", nil
}

func greenPower(_ *v1.Pod, node *algorithm.Node) (score int64, err error) {
	return map[string]int64{"wind": algorithm.MaxScore, "mixed": algorithm.MaxScore / 2}[node.Labels["power"]], nil
}

func ownRules() (*factory.Registry, *policy.Policy, error) {
	rules := factory.NewRegistry()
	return rules,
		&policy.Policy{Predicates: []policy.Predicate{{Name: "OneTenant"}}, Priorities: []policy.Priority{{Name: "GreenPower", Weight: 1}}},
		errors.Join(rules.RegisterFitPredicate("OneTenant", oneTenant), rules.RegisterPriorityFunction("GreenPower", greenPower, 1))
}

func main() {
	rules, p, rulesErr := ownRules()
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG")) // without it, the cluster that this runs in
	if err = errors.Join(rulesErr, err); err != nil {
		log.Fatal(err)
	}
	f := factory.NewConfigFactory(kubernetes.NewForConfigOrDie(config), factory.Options{Registry: rules})
	e, err := f.CreateExtender(p, factory.ExtenderOptions{})
	if err != nil {
		log.Fatal(err)
	}
	go func() { log.Fatal(e.Run(context.Background())) }()
	log.Fatal((&http.Server{Addr: "127.0.0.1:8888", Handler: e, ReadTimeout: 30 * time.Second}).ListenAndServe())
}
