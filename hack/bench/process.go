package main

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"time"

	"github.com/prometheus/procfs"
)

// A process is a running contender. A nil or exited process reports no CPU time; an exit aborts the race anyway.
type process struct {
	proc   procfs.Proc
	kill   func()
	exited chan struct{}
}

func launch(ctx context.Context, args []string, abort func(error)) (*process, error) {
	ctx, kill := context.WithCancel(ctx)
	p := &process{kill: kill, exited: make(chan struct{})}
	var log bytes.Buffer
	command := exec.CommandContext(ctx, args[0], args[1:]...)
	command.Stderr = &log
	err := command.Start()
	if err != nil {
		return nil, err
	}
	p.proc, err = procfs.NewProc(command.Process.Pid)
	go func() {
		defer close(p.exited)
		if err := command.Wait(); ctx.Err() == nil {
			abort(fmt.Errorf("%s has exited (%w); its log ends:\n%s", args[0], err, log.Bytes()[max(0, log.Len()-2000):]))
		}
	}()
	return p, err
}

func (p *process) stop() {
	if p != nil {
		p.kill()
		<-p.exited
	}
}

func (p *process) cpu() time.Duration {
	if p == nil {
		return 0
	}
	stat, _ := p.proc.Stat()
	return time.Duration(stat.CPUTime() * float64(time.Second))
}

// awaitIdle waits for the writes that a scheduler has put off.
func (p *process) awaitIdle() {
	for before := time.Duration(-1); p.cpu() > before; time.Sleep(300 * time.Millisecond) {
		before = p.cpu()
	}
}

// A footprint is a process's memory, in bytes, after some number of pods.
type footprint struct {
	pods           int
	resident, peak uint64
}

func (p *process) footprint() footprint {
	status, _ := p.proc.NewStatus()
	return footprint{resident: status.VmRSS, peak: status.VmHWM}
}
