package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/internal/bench/scene"
)

const rounds = 5

// simulate returns, for each size, the engine's median time for a pod. The sizes take
// turns, so that a drift in the machine's speed meets them alike.
func (b *bench) simulate(ctx context.Context, w scene.Workload, sizes ...scene.Size) (medians []time.Duration, err error) {
	scenes, times := make([]*scene.Scene, len(sizes)), make([][]time.Duration, len(sizes))
	path := func(i int) string { return filepath.Join(b.scratch, fmt.Sprint("dump-", i, ".json")) }
	for i, size := range sizes {
		if scenes[i], err = scene.New(w, size); err != nil {
			return nil, err
		}
		file, err := os.Create(path(i))
		if err != nil {
			return nil, err
		}
		if err := errors.Join(scenes[i].Dump(file), file.Close()); err != nil {
			return nil, err
		}
	}
	for range rounds {
		for i, s := range scenes {
			took, err := b.simulateOnce(ctx, s, path(i))
			if err != nil {
				return nil, fmt.Errorf("simulating %s: %w", w, err)
			}
			times[i] = append(times[i], took)
		}
	}
	for _, t := range times {
		slices.Sort(t)
		medians = append(medians, t[rounds/2])
	}
	return medians, nil
}

func (b *bench) simulateOnce(ctx context.Context, s *scene.Scene, dump string) (time.Duration, error) {
	command := exec.CommandContext(ctx, b.berth, "simulate", "-f", dump, "-o", "json")
	command.Stderr = os.Stderr
	text, err := command.Output()
	if err != nil {
		return 0, err
	}
	var outcome struct {
		Placed  []struct{ Pod, Node string }
		Seconds struct{ Schedule float64 }
	}
	if err := json.Unmarshal(text, &outcome); err != nil {
		return 0, err
	}
	nodeOf := map[string]string{}
	for _, p := range outcome.Placed {
		nodeOf[p.Pod] = p.Node
	}
	pods := slices.Clone(s.Running)
	for _, p := range s.Pending {
		placed := *p
		placed.Spec.NodeName = nodeOf[p.Namespace+"/"+p.Name]
		pods = append(pods, &placed)
	}
	return time.Duration(outcome.Seconds.Schedule*float64(time.Second)) / time.Duration(len(s.Pending)), legal(s.Nodes, pods)
}

func legal(nodes []*v1.Node, pods []*v1.Pod) error {
	if faults := scene.Violations(nodes, pods); faults != nil {
		return fmt.Errorf("%d placements are wrong; the first: %s", len(faults), faults[0])
	}
	return nil
}
