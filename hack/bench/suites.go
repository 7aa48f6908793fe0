package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/berth-scheduler/berth/hack/bench/scene"
)

// kubeSample is how many pods kube-scheduler binds when it scores every node, or sends whole ones.
const kubeSample = 300

// kubeLimit is how long kube-scheduler gets with claims or budgets, where it would need hours for all the pods.
const kubeLimit = 30 * time.Second

func (b *bench) api(ctx context.Context) error {
	b.heading("Workload", "`floor`, pods a second", "berth", "Share", "`floor`, CPU ms a pod", "berth", "Ratio")
	for _, w := range b.chosen(scene.Workloads()) {
		r, err := b.medians(ctx, b.racing(w, b.size, contender{scheduler: floor}), b.racing(w, b.size, contender{scheduler: berth}))
		if err != nil {
			return err
		}
		limit, ours := r[0], r[1]
		share, ratio := 100*ours.rate/limit.rate, ms(ours.cpu)/ms(limit.cpu)
		b.row("`%s` | %.0f | %.0f | %.0f%% | %.2f | %.2f | %.2f", w, limit.rate, ours.rate, share, ms(limit.cpu), ms(ours.cpu), ratio)
	}
	return nil
}

func (b *bench) engine(ctx context.Context) error {
	b.heading("Workload", "`kube-all`, µs a pod", "berth", "Ratio")
	for _, w := range b.chosen(scene.Workloads()) {
		if w.Evicts() {
			continue // a sample of bindings would carry the cost of all the evictions before them
		}
		simulation, err := b.simulation(w, b.size)
		if err != nil {
			return err
		}
		r, err := b.medians(ctx, b.racing(w, b.size, contender{scheduler: kubeAll, sample: kubeSample}), simulation)
		if err != nil {
			return err
		}
		theirs, ours := r[0].cpu, r[1].cpu
		b.row("`%s` | %d | %d | %d", w, theirs.Microseconds(), ours.Microseconds(), theirs/ours)
	}
	return nil
}

func (b *bench) claims(ctx context.Context) error {
	b.heading("Workload", "`floor`, pods a second", "berth", "Share", "`kube`")
	for _, w := range b.chosen(scene.WithOthers()) {
		r, err := b.medians(ctx, b.racing(w, b.size, contender{scheduler: floor}), b.racing(w, b.size, contender{scheduler: berth}))
		if err != nil {
			return err
		}
		kube, err := b.racing(w, b.size, contender{scheduler: kube, limit: kubeLimit})(ctx)
		if err != nil {
			return err
		}
		b.row("`%s` | %.0f | %.0f | %.0f%% | %.1f", w, r[0].rate, r[1].rate, 100*r[1].rate/r[0].rate, kube.rate)
	}
	return nil
}

func (b *bench) overhead(ctx context.Context) error {
	b.heading("Workload", "µs a pod, without its claims or budgets", "With them", "Ratio")
	for _, w := range b.chosen(scene.WithOthers()) {
		s, err := scene.New(w, b.size)
		if err != nil {
			return err
		}
		without, err := b.simulationOf(w, s.WithoutOthers())
		if err != nil {
			return err
		}
		with, err := b.simulationOf(w, s)
		if err != nil {
			return err
		}
		r, err := b.medians(ctx, without, with)
		if err != nil {
			return err
		}
		b.row("`%s` | %d | %d | %.1f", w, r[0].cpu.Microseconds(), r[1].cpu.Microseconds(), ms(r[1].cpu)/ms(r[0].cpu))
	}
	return nil
}

func (b *bench) slow(ctx context.Context) error {
	c := contender{scheduler: berth, slowRule: true}
	r, err := b.medians(ctx, b.racing(scene.Basic, b.size, c), b.racing(scene.Slow, b.size, c))
	if err != nil {
		return err
	}
	b.heading("Plain pods a second, alone", "Behind slow pods", "Share", "Longest scrape of /metrics, ms, alone", "Behind slow pods")
	b.row("%.0f | %.0f | %.0f%% | %.0f | %.0f", r[0].rate, r[1].rate, 100*r[1].rate/r[0].rate, ms(r[0].scrape), ms(r[1].scrape))
	return nil
}

// crowded prints every round, so that the spread shows.
func (b *bench) crowded(ctx context.Context) error {
	size := scene.Size{Nodes: b.size.Nodes, Running: 10 * b.size.Running, Pending: 2 * b.size.Pending}
	b.heading("Round", "`floor`, pods a second", "berth", "Share")
	for round := range b.rounds {
		var rates []float64
		for _, who := range []scheduler{floor, berth} {
			r, err := b.racing(scene.Deployments, size, contender{scheduler: who, toLastEvent: true})(ctx)
			if err != nil {
				return err
			}
			rates = append(rates, r.rate)
		}
		b.row("%d | %.0f | %.0f | %.0f%%", round+1, rates[0], rates[1], 100*rates[1]/rates[0])
	}
	return nil
}

func (b *bench) log(ctx context.Context) error {
	b.heading("Workload", "Pods a second, without the log", "With it", "Share", "CPU ms a pod, without", "With")
	for _, w := range b.chosen([]scene.Workload{scene.Deployments}) {
		r, err := b.medians(ctx, b.racing(w, b.size, contender{scheduler: berth}), b.racing(w, b.size, contender{scheduler: berth, logs: true}))
		if err != nil {
			return err
		}
		b.row("`%s` | %.0f | %.0f | %.0f%% | %.2f | %.2f", w, r[0].rate, r[1].rate, 100*r[1].rate/r[0].rate, ms(r[0].cpu), ms(r[1].cpu))
	}
	return nil
}

func (b *bench) scale(ctx context.Context) error {
	b.heading("Workload", "Against the usual size", "µs a pod, usual", "Larger", "Ratio")
	wide, crowded := b.size, b.size
	wide.Nodes, crowded.Running = 10*b.size.Nodes, 30*b.size.Running
	for _, w := range b.chosen(scene.Workloads()) {
		sizes := []scene.Size{b.size, wide}
		names := []string{fmt.Sprint(wide.Nodes, " nodes")}
		switch w {
		case scene.Preemption, scene.Budgets, scene.Tight:
			continue // their pods are sized to the cluster
		case scene.Production:
			sizes = append(sizes, crowded)
			names = append(names, fmt.Sprint(crowded.Running, " running pods"))
		}
		var simulations []measure
		for _, size := range sizes {
			simulation, err := b.simulation(w, size)
			if err != nil {
				return err
			}
			simulations = append(simulations, simulation)
		}
		r, err := b.medians(ctx, simulations...)
		if err != nil {
			return err
		}
		for i, larger := range r[1:] {
			b.row("`%s` | %s | %d | %d | %.2f", w, names[i], r[0].cpu.Microseconds(), larger.cpu.Microseconds(), ms(larger.cpu)/ms(r[0].cpu))
		}
	}
	return nil
}

func (b *bench) memory(ctx context.Context) error {
	size := scene.Size{Nodes: b.size.Nodes, Running: 10 * b.size.Running, Pending: b.size.Pending / 5}
	theirs, err := b.racing(scene.Production, size, contender{scheduler: kube})(ctx)
	if err != nil {
		return err
	}
	ours, err := b.racing(scene.Production, size, contender{scheduler: berth, turnover: 20 * b.size.Pending})(ctx)
	if err != nil {
		return err
	}
	b.heading("Running pods", "`kube`, peak MiB", "berth", "Share")
	b.row("%d | %d | %d | %d%%", size.Running, theirs.peak>>20, ours.peak>>20, 100*ours.peak/theirs.peak)
	b.heading("Pods created, bound and deleted since", "berth, MiB", "Its peak")
	for _, m := range ours.later {
		b.row("%d | %d | %d", m.pods, m.resident>>20, m.peak>>20)
	}
	return nil
}

func (b *bench) extender(ctx context.Context) error {
	contenders := []contender{
		{scheduler: kube, extender: berthExtender, sample: 10 * kubeSample},
		{scheduler: kube, extender: echo, sample: 10 * kubeSample},
		{scheduler: kube, extender: berthExtender, sample: kubeSample, wholeNodes: true},
		{scheduler: kube, extender: echo, sample: kubeSample, wholeNodes: true},
	}
	b.heading("Mode", "Extender", "Pods a second", "Extender's CPU, ms a pod")
	for _, c := range contenders {
		r, err := b.racing(scene.Basic, b.size, c)(ctx)
		if err != nil {
			return err
		}
		mode := "Names"
		if c.wholeNodes {
			mode = "Nodes"
		}
		b.row("%s | %s | %.1f | %.2f", mode, c.extender, r.rate, ms(r.extenderCPU))
	}
	return nil
}

func (b *bench) dump(context.Context) error {
	s, err := scene.New(b.chosen(scene.Workloads())[0], b.size)
	if err != nil {
		return err
	}
	return s.Dump(b.out)
}

// chosen returns the workloads that were asked for, or else a suite's usual ones.
func (b *bench) chosen(usual []scene.Workload) []scene.Workload {
	if b.workloads == nil {
		return usual
	}
	return b.workloads
}

func (b *bench) heading(names ...string) {
	_, _ = fmt.Fprintf(b.out, "\n| %s |\n|%s\n", strings.Join(names, " | "), strings.Repeat("---|", len(names)))
}

func (b *bench) row(format string, values ...any) {
	_, _ = fmt.Fprintf(b.out, "| "+format+" |\n", values...)
}

func ms(d time.Duration) float64 { return d.Seconds() * 1000 }
