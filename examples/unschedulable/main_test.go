package main

import (
	"context"
	"log"
	"os"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/listers"
)

func Example() {
	refused := v1.PodCondition{
		Type: v1.PodScheduled, Status: v1.ConditionFalse, Reason: v1.PodReasonUnschedulable,
		Message: "0/3 nodes are available: 3 Insufficient cpu.",
	}
	registry := listers.FromObjects(
		&v1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "report"}, Status: v1.PodStatus{Conditions: []v1.PodCondition{refused}}},
		&v1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"}, Spec: v1.PodSpec{NodeName: "a"}},
	)
	if err := printUnschedulable(context.Background(), os.Stdout, registry); err != nil {
		log.Fatal(err)
	}
	// Output: shop/report: "0/3 nodes are available: 3 Insufficient cpu."
}
