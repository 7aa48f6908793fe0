package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/berth-scheduler/berth/hack/bench/scene"
)

// A contender is a scheduler, and how it is to be run.
type contender struct {
	scheduler  scheduler
	extender   extender // if any, behind kube-scheduler
	wholeNodes bool     // send the extender nodes, not names

	sample      int           // stop after this many bindings, if above 0
	limit       time.Duration // stop at the first change to a pod after this long, if above 0 and any is bound
	churn       bool          // change running pods and nodes meanwhile
	slowRule    bool          // give berth the Policy for scene.Slow, and scrape its metrics meanwhile
	logs        bool          // have berth write a decision log
	toLastEvent bool          // take the rate up to the last event, not the last binding
	turnover    int           // then pass this many more pods through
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

const extenderConfig = "extenders: [{urlPrefix: 'http://%s', " +
	"filterVerb: filter, prioritizeVerb: prioritize, weight: 1, nodeCacheCapable: %t}]\n"

type processes struct {
	scheduler, extender *process
	metrics             string // the address to scrape, if any
}

func (p processes) stop() {
	p.scheduler.stop()
	p.extender.stop()
}

// start starts a contender's processes. It calls abort if a process exits of its own accord.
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
		config += fmt.Sprintf(extenderConfig, address, !c.wholeNodes)
		command, err := b.extenderCommand(p, c.extender, self, address)
		if err != nil {
			return running, err
		}
		running.extender, err = launch(ctx, command, abort)
		if err != nil {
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
	kubeScheduler := filepath.Join(b.programs, "kube-scheduler")
	command := []string{kubeScheduler, "--secure-port=0", "--feature-gates", sharedDevices, "--config", configFile}
	switch c.scheduler {
	case floor:
		command = []string{self, floorRole, p.kubeconfig()}
	case berth: // elected, as it is when installed
		command = []string{b.berth, "schedule", "--kubeconfig", p.kubeconfig(), "--kube-api-qps=10000", "--kube-api-burst=10000"}
	}
	if c.logs {
		command = append(command, "--decision-log", filepath.Join(p.dir, "decisions"))
	}
	if c.slowRule {
		policy := filepath.Join(p.dir, "slow.json")
		running.metrics, err = freeAddress(ctx)
		if err := errors.Join(err, os.WriteFile(policy, []byte(scene.SlowPolicy()), 0o600)); err != nil {
			return running, err
		}
		command = append(command, "--policy-config-file", policy, "--listen", running.metrics)
	}
	running.scheduler, err = launch(ctx, command, abort)
	return running, err
}

// extenderCommand returns the command line of an extender, and writes its Policy if it needs one.
func (b *bench) extenderCommand(p plane, e extender, self, address string) ([]string, error) {
	if e != berthExtender {
		return []string{self, echoRole, address}, nil
	}
	policy := filepath.Join(p.dir, "policy.json")
	command := []string{b.berth, "extender", "--kubeconfig", p.kubeconfig(), "--listen", address, "--policy-config-file", policy}
	return command, os.WriteFile(policy, []byte(extenderPolicy), 0o600)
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
		return get(ctx, "http://"+address+"/readyz") == nil, nil
	})
}

// scrape reads the metrics at an address, if there is one, five times a second until ctx ends.
func scrape(ctx context.Context, address string, abort func(error)) (longest time.Duration) {
	if address == "" {
		return 0
	}
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		began := time.Now()
		if err := get(ctx, "http://"+address+"/metrics"); err != nil && ctx.Err() == nil {
			abort(err)
		}
		longest = max(longest, time.Since(began))
	}, time.Second/5)
	return longest
}

func get(ctx context.Context, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", url, response.Status)
	}
	return errors.Join(err, errorOf(io.Copy(io.Discard, response.Body)), response.Body.Close())
}
