package cmd

import (
	"errors"
	"fmt"

	"github.com/go-logr/logr"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/berth-scheduler/berth/internal/input/live"
)

// findServer follows kubectl's flags, and falls back on the cluster that the process runs in.
func findServer(kube *genericclioptions.ConfigFlags) (*rest.Config, error) {
	config, err := kube.ToRESTConfig()
	if err != nil {
		return nil, fmt.Errorf("cannot find the cluster: %w", err)
	}
	// With nothing to go by, client-go would try a port that no cluster has served for years.
	if raw, _ := kube.ToRawKubeConfigLoader().RawConfig(); config.Host == "http://localhost:8080" && *kube.APIServer == "" && raw.CurrentContext+*kube.Context == "" {
		return nil, errors.New("cannot find the cluster: there is no kubeconfig with a current context; set KUBECONFIG, or give --kubeconfig or --context")
	}
	config = rest.CopyConfig(config)
	config.UserAgent = "berth/" + release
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

// connectQuietly is for a command that bounds its own requests, and reports what its listers meet.
func connectQuietly(kube *genericclioptions.ConfigFlags) (kubernetes.Interface, error) {
	server, err := findServer(kube)
	if err != nil {
		return nil, err
	}
	server.QPS = -1
	klog.SetLogger(logr.Discard())
	return newClient(server)
}

// openCluster also returns the namespace of -n, or else of the context.
func openCluster(kube *genericclioptions.ConfigFlags) (_ *live.Source, home string, _ error) {
	server, err := findServer(kube)
	if err != nil {
		return nil, "", err
	}
	if home, _, err = kube.ToRawKubeConfigLoader().Namespace(); err != nil {
		return nil, "", fmt.Errorf("cannot find the cluster: %w", err)
	}
	source, err := live.New(server, home)
	return source, home, err
}
