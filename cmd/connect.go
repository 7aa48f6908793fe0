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
	// Without any configuration, client-go falls back on localhost:8080, which no current cluster serves.
	raw, _ := kube.ToRawKubeConfigLoader().RawConfig()
	isUnconfigured := *kube.APIServer == "" && *kube.Context == "" && raw.CurrentContext == ""
	if isUnconfigured && config.Host == "http://localhost:8080" {
		const advice = "set KUBECONFIG, or give --kubeconfig or --context"
		return nil, errors.New("cannot find the cluster: there is no kubeconfig with a current context; " + advice)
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

// connectQuietly turns off client-go's rate limit and logging.
// It is for commands that limit their own requests and report their own errors.
func connectQuietly(kube *genericclioptions.ConfigFlags) (kubernetes.Interface, error) {
	server, err := findServer(kube)
	if err != nil {
		return nil, err
	}
	server.QPS = -1
	klog.SetLogger(logr.Discard())
	return newClient(server)
}

// openCluster returns the live cluster as a source, with the namespace of -n or else of the kubeconfig's context.
func openCluster(kube *genericclioptions.ConfigFlags) (_ *live.Source, home string, _ error) {
	server, err := findServer(kube)
	if err != nil {
		return nil, "", err
	}
	home, _, err = kube.ToRawKubeConfigLoader().Namespace()
	if err != nil {
		return nil, "", fmt.Errorf("cannot find the cluster: %w", err)
	}
	source, err := live.New(server, home)
	return source, home, err
}
