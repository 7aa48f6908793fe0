package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// A contender is a scheduler, and how it is to be run.
type contender struct {
	scheduler  scheduler
	extender   extender // if any, behind kube-scheduler
	wholeNodes bool     // send the extender nodes, not names

	sample   int  // stop after this many bindings, if above 0
	churn    bool // change running pods and nodes meanwhile
	turnover int  // then pass this many more pods through
}

type scheduler string

const (
	floor   scheduler = "floor" // see floor.go
	berth   scheduler = "berth"
	kube    scheduler = "kube"     // kube-scheduler, with its default sample of nodes
	kubeAll scheduler = "kube-all" // kube-scheduler, scoring every node
)

type extender string

const (
	berthExtender extender = "berth"
	echo          extender = "no rules" // see echo.go
)

// extenderPolicy reads both the labels and the use of nodes.
const extenderPolicy = `{
  "predicates": [{"name": "HasRack", "argument": {"labelsPresence": {"labels": ["rack"], "presence": true}}}],
  "priorities": [{"name": "LeastRequestedPriority", "weight": 1}]
}`

const kubeConfig = `apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection: {kubeconfig: %q, qps: 10000, burst: 10000}
leaderElection: {leaderElect: false}
profiles: [{schedulerName: berth}]
`

type processes struct{ scheduler, extender *process }

func (p processes) stop() {
	p.scheduler.stop()
	p.extender.stop()
}

// start calls abort if a process exits of its own accord.
func (b *bench) start(ctx context.Context, p plane, c contender, abort func(error)) (running processes, err error) {
	self, err := os.Executable()
	if err != nil {
		return running, err
	}
	config := fmt.Sprintf(kubeConfig, p.kubeconfig())
	if c.scheduler == kubeAll {
		config += "percentageOfNodesToScore: 100\n"
	}
	if c.extender != "" {
		address, err := freeAddress(ctx)
		if err != nil {
			return running, err
		}
		config += fmt.Sprintf("extenders: [{urlPrefix: 'http://%s', filterVerb: filter, prioritizeVerb: prioritize, weight: 1, nodeCacheCapable: %t}]\n", address, !c.wholeNodes)
		policy, command := filepath.Join(p.dir, "policy.json"), []string{self, echoRole, address}
		if c.extender == berthExtender {
			command = []string{b.berth, "extender", "--kubeconfig", p.kubeconfig(), "--listen", address, "--policy-config-file", policy}
		}
		if err := os.WriteFile(policy, []byte(extenderPolicy), 0o600); err != nil {
			return running, err
		}
		if running.extender, err = launch(ctx, command, abort); err != nil {
			return running, err
		}
		if err := awaitReady(ctx, address); err != nil {
			return running, fmt.Errorf("waiting for the extender: %w", err)
		}
	}

	configFile := filepath.Join(p.dir, "config.yaml")
	if err := os.WriteFile(configFile, []byte(config), 0o600); err != nil {
		return running, err
	}
	command := []string{filepath.Join(b.programs, "kube-scheduler"), "--secure-port=0", "--config", configFile}
	switch c.scheduler {
	case floor:
		command = []string{self, floorRole, p.kubeconfig()}
	case berth: // elected, as it is when installed
		command = []string{b.berth, "schedule", "--kubeconfig", p.kubeconfig(), "--kube-api-qps=10000", "--kube-api-burst=10000"}
	}
	running.scheduler, err = launch(ctx, command, abort)
	return running, err
}

func freeAddress(ctx context.Context) (string, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}

func awaitReady(ctx context.Context, address string) error {
	return wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, patience, true, func(ctx context.Context) (bool, error) {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+"/readyz", nil)
		if err != nil {
			return false, err
		}
		if response, err := http.DefaultClient.Do(request); err == nil {
			return response.StatusCode == http.StatusOK, response.Body.Close()
		}
		return false, nil
	})
}
