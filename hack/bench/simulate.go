package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/hack/bench/scene"
)

// simulation returns a measure of the engine's time for a pod.
func (b *bench) simulation(w scene.Workload, size scene.Size) (measure, error) {
	s, err := scene.New(w, size)
	if err != nil {
		return nil, err
	}
	return b.simulationOf(w, s)
}

func (b *bench) simulationOf(w scene.Workload, s *scene.Scene) (measure, error) {
	file, err := os.CreateTemp(b.scratch, "dump-*.json")
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) (result, error) {
		took, err := b.simulate(ctx, s, file.Name())
		if err != nil {
			return result{}, fmt.Errorf("simulating %s: %w", w, err)
		}
		return result{cpu: took}, nil
	}, errors.Join(s.Dump(file), file.Close())
}

func (b *bench) simulate(ctx context.Context, s *scene.Scene, dump string) (time.Duration, error) {
	command := exec.CommandContext(ctx, b.berth, "simulate", "-f", dump, "-o", "json")
	command.Stderr = os.Stderr
	text, err := command.Output()
	if err != nil {
		return 0, err
	}
	var outcome struct {
		Placed, Preempted []struct{ Pod, Node string }
		Seconds           struct{ Schedule float64 }
	}
	if err := json.Unmarshal(text, &outcome); err != nil {
		return 0, err
	}
	nodeOf := map[string]string{}
	for _, p := range outcome.Placed {
		nodeOf[p.Pod] = p.Node
	}
	evicted := map[string]bool{}
	for _, p := range outcome.Preempted {
		evicted[p.Pod] = true
	}
	pods := slices.DeleteFunc(slices.Clone(s.Running), func(p *v1.Pod) bool { return evicted[p.Namespace+"/"+p.Name] })
	for _, p := range s.Pending {
		placed := *p
		placed.Spec.NodeName = nodeOf[p.Namespace+"/"+p.Name]
		if placed.Spec.NodeName != "" || !s.MayNotFit {
			pods = append(pods, &placed)
		}
	}
	total := time.Duration(outcome.Seconds.Schedule * float64(time.Second))
	return total / time.Duration(len(s.Pending)), firstOf(scene.Violations(s.Nodes, pods))
}

func firstOf(faults []string) error {
	if faults != nil {
		return fmt.Errorf("%d placements are wrong; the first: %s", len(faults), faults[0])
	}
	return nil
}
