// Unschedulable prints the pods that a scheduler has found no node for, and why.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/berth-scheduler/berth/factory"
	"github.com/berth-scheduler/berth/listers"
)

func printUnschedulable(ctx context.Context, w io.Writer, registry *listers.Registry) error {
	pods, err := registry.UnschedulablePods().List(ctx, nil)
	if err != nil {
		return err
	}
	for _, pod := range pods {
		for _, c := range pod.Status.Conditions {
			if c.Type != v1.PodScheduled {
				continue
			}
			if _, err := fmt.Fprintf(w, "%s/%s: %q\n", pod.Namespace, pod.Name, c.Message); err != nil {
				return err
			}
		}
	}
	return nil
}

func main() {
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(clientcmd.NewDefaultClientConfigLoadingRules(), nil)
	config, err := loader.ClientConfig()
	if err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()
	registry := factory.NewConfigFactory(kubernetes.NewForConfigOrDie(config), factory.Options{}).NewListers(ctx)
	if err := printUnschedulable(ctx, os.Stdout, registry); err != nil {
		log.Fatal(err)
	}
}
