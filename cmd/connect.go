package cmd

import (
	"fmt"
	"strings"

	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// findServer follows kubectl's flags, and falls back on the cluster that the process runs in.
func findServer(kube *genericclioptions.ConfigFlags) (*rest.Config, error) {
	config, err := kube.ToRESTConfig()
	if err != nil {
		return nil, fmt.Errorf("cannot find the cluster: %w", err)
	}
	config = rest.CopyConfig(config)
	config.UserAgent = "berth/" + strings.Trim(version(), "()")
	return config, nil
}

func newClient(server *rest.Config) (kubernetes.Interface, error) {
	client, err := kubernetes.NewForConfig(server)
	if err != nil {
		return nil, fmt.Errorf("cannot set up a client: %w", err)
	}
	return client, nil
}

func connect(kube *genericclioptions.ConfigFlags) (kubernetes.Interface, error) {
	server, err := findServer(kube)
	if err != nil {
		return nil, err
	}
	return newClient(server)
}
