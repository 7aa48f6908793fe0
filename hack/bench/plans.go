package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-scheduler/berth/hack/bench/scene"
	"github.com/berth-scheduler/berth/internal/testing/fixture"
)

// plans compares each plan on a small cluster with the same plan, for a change ten times as large, on ten times the nodes.
func (b *bench) plans(ctx context.Context) error {
	small, large := b.size.Nodes/10, b.size.Nodes
	folders := []string{filepath.Join(b.scratch, "small"), filepath.Join(b.scratch, "large")}
	if err := errors.Join(writeFleet(folders[0], small), writeFleet(folders[1], large)); err != nil {
		return err
	}
	b.heading("Plan", fmt.Sprintf("CPU seconds, %d nodes", small), fmt.Sprintf("%d nodes", large), "Ratio")
	for _, plan := range []struct{ name, args string }{
		{"`capacity` for a pod of 100m", "capacity deploy/tiny --apply tiny.json"},
		{"`capacity --node-like`, for 10 pods a node", "capacity --node-like node-00000 --apply burst.json"},
		{"`--apply` with a new image for every Deployment", "simulate --apply release.json"},
		{"`--drain` of a zone", "simulate --drain topology.kubernetes.io/zone=a"},
		{"The same with `-o html`", "simulate --drain topology.kubernetes.io/zone=a -o html"},
		{"`--survive kubernetes.io/hostname`", "simulate --survive kubernetes.io/hostname"},
		{"Preemption by one large pod for every two nodes", "simulate --apply urgent.json"},
		{"`rebalance`", "rebalance --evict-single-replicas"},
	} {
		r, err := b.medians(ctx, b.planning(folders[0], plan.args), b.planning(folders[1], plan.args))
		if err != nil {
			return err
		}
		b.row("%s | %.2f | %.1f | %.1f", plan.name, r[0].cpu.Seconds(), r[1].cpu.Seconds(), ms(r[1].cpu)/ms(r[0].cpu))
	}
	return nil
}

// planning returns a measure of the CPU time of a whole command, on the fleet in a folder.
func (b *bench) planning(folder, args string) measure {
	return func(ctx context.Context) (result, error) {
		program, err := filepath.Abs(b.berth)
		if err != nil {
			return result{}, err
		}
		command := exec.CommandContext(ctx, program, append(strings.Fields(args), "-f", "cluster.json")...)
		var messages strings.Builder
		command.Dir, command.Stderr = folder, &messages
		if err := command.Run(); err != nil {
			return result{}, fmt.Errorf("berth %s: %w: %s", args, err, &messages)
		}
		return result{cpu: command.ProcessState.UserTime() + command.ProcessState.SystemTime()}, nil
	}
}

// writeFleet fills a new folder with a cluster, and with the manifests that the plans apply to it.
func writeFleet(folder string, nodes int) error {
	fleet := fixture.NewFleet(1, nodes, 8, 16, 32)
	var release []metav1.Object
	for _, d := range fleet.Deployments {
		d = d.DeepCopy()
		d.Spec.Template.Spec.Containers[0].Image = "app:v2"
		release = append(release, d)
	}
	faults := []error{os.Mkdir(folder, 0o700)}
	for name, objects := range map[string][]metav1.Object{
		"cluster.json": fleet.Objects(),
		"release.json": release,
		"tiny.json":    {deployment(fixture.Pod("tiny").Requests("cpu=100m"), 0)},
		"burst.json":   {deployment(fixture.Pod("burst").Requests("cpu=1"), 10*nodes)},
		"urgent.json":  {deployment(fixture.Pod("urgent").Requests("cpu=15").Priority(1000), nodes/2)},
	} {
		faults = append(faults, writeList(filepath.Join(folder, name), objects))
	}
	return errors.Join(faults...)
}

func deployment(builder fixture.PodBuilder, replicas int) *appsv1.Deployment {
	pod := builder.Build()
	d := &appsv1.Deployment{ObjectMeta: pod.ObjectMeta}
	d.Spec.Replicas, d.Spec.Selector = new(int32(replicas)), fixture.Selector("app="+pod.Name)
	d.Spec.Template.Labels, d.Spec.Template.Spec = d.Spec.Selector.MatchLabels, pod.Spec
	return d
}

func writeList(path string, objects []metav1.Object) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	list := &scene.Scene{}
	for _, obj := range objects {
		list.Others = append(list.Others, obj.(client.Object))
	}
	return errors.Join(list.Dump(file), file.Close())
}
