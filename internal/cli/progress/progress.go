// Package progress shows on a terminal what long work is doing. Start at [Start].
package progress

import (
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"
)

const (
	delay    = time.Second // how long the terminal must be quiet before the meter shows
	interval = 200 * time.Millisecond
	erase    = "\r\x1b[K"
)

// A Meter is one line that is redrawn. A nil Meter shows nothing.
type Meter struct {
	done atomic.Int64

	mu       sync.Mutex
	terminal io.Writer
	timer    *time.Timer
	task     string
	total    int
	drawn    bool
	paused   bool // other output has not finished its line, or the meter has stopped
}

// Start returns a meter that must be stopped.
func Start(terminal io.Writer) *Meter {
	m := &Meter{terminal: terminal, task: "Starting"}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.timer = time.AfterFunc(delay, m.draw)
	return m
}

// Begin starts a task. The number of steps is 0 if it is not known.
func (m *Meter) Begin(task string, steps int) {
	if m != nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.task, m.total = task, steps
		m.done.Store(0)
	}
}

// Step counts one step of the task.
func (m *Meter) Step() {
	if m != nil {
		m.done.Add(1)
	}
}

// Stop erases the line.
func (m *Meter) Stop() {
	if m != nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.timer.Stop()
		m.clearLine(true)
	}
}

func (m *Meter) draw() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.paused {
		return
	}
	line := m.task
	if done := int(m.done.Load()); m.total > 0 {
		line += fmt.Sprintf(": %d of %d", min(done, m.total), m.total)
	} else if done > 0 {
		line += fmt.Sprint(": ", done)
	}
	_, _ = io.WriteString(m.terminal, erase+line) // nothing depends on it
	m.drawn = true
	m.timer.Reset(interval)
}

func (m *Meter) clearLine(pause bool) {
	if m.drawn {
		_, _ = io.WriteString(m.terminal, erase)
	}
	m.drawn = false
	m.paused = pause
}

// Share wraps another writer to the same terminal, so that the meter keeps out of its way.
func (m *Meter) Share(w io.Writer) io.Writer { return shared{m, w} }

type shared struct {
	meter *Meter
	w     io.Writer
}

func (s shared) Write(p []byte) (int, error) {
	s.meter.mu.Lock()
	defer s.meter.mu.Unlock()
	s.meter.clearLine(len(p) == 0 || p[len(p)-1] != '\n')
	s.meter.timer.Reset(delay)
	return s.w.Write(p)
}
