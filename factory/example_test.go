package factory_test

import (
	"fmt"
	"log"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/factory"
	"github.com/berth-scheduler/berth/policy"
)

// A registered rule can be named in a Policy, beside the built-in ones.
func ExampleRegistry_RegisterFitPredicate() {
	rules := factory.NewRegistry()
	err := rules.RegisterFitPredicate("OnLicensedHost", func(_ *v1.Pod, node *algorithm.Node) (bool, string, error) {
		return node.Labels["licensed"] == "yes", "node(s) had no licence", nil
	})
	if err != nil {
		log.Fatal(err)
	}
	p, err := policy.Read("policy.yaml", strings.NewReader("predicates: [{name: OnLicensedHost}, {name: PodFitsResources}]"))
	if err != nil {
		log.Fatal(err)
	}
	profile, err := rules.BuildExtender(p)
	if err != nil {
		log.Fatal(err)
	}
	for _, predicate := range profile.Predicates {
		fmt.Println(predicate.Name)
	}
	// Output:
	// PodFitsResources
	// OnLicensedHost
}

// Each fault has its place in the file, its cause and a fix.
func ExampleRegistry_Build() {
	p, err := policy.Read("policy.yaml", strings.NewReader("priorities:\n- {name: LeastRequested, weight: 1}"))
	if err != nil {
		log.Fatal(err)
	}
	_, err = factory.NewRegistry().Build(p)
	fmt.Println(err)
	// Output:
	// policy.yaml, line 2, column 10: priorities[0].name: there is no priority "LeastRequested"; did you mean "LeastRequestedPriority"?
}
