package engine

import (
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"
)

// A panicError is a panic that was recovered from.
type panicError struct {
	text, stack string
	// inEngine says that no code of a rule was running.
	inEngine bool
}

func (e *panicError) Error() string { return "panic: " + e.text }

// StackOf returns the stack trace of an error that was a panic, and otherwise "".
func StackOf(err error) string {
	if p, ok := errors.AsType[*panicError](err); ok {
		return p.stack
	}
	return ""
}

// newPanicError must be called by the deferred function that has recovered, while the stack is still there.
func newPanicError(cause any) *panicError {
	return &panicError{text: fmt.Sprint(cause), stack: string(debug.Stack()), inEngine: onlyEngineIsRunning()}
}

// onlyEngineIsRunning reports whether all the calls since [Cluster.pass] are to this package or the standard library.
func onlyEngineIsRunning() bool {
	callers := make([]uintptr, 256)
	frames := runtime.CallersFrames(callers[:runtime.Callers(1, callers)])
	own, _ := frames.Next()
	engine := strings.TrimSuffix(own.Function, "onlyEngineIsRunning")
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if frame.Function == engine+"(*Cluster).pass" {
			return true
		}
		if !strings.HasPrefix(frame.Function, engine) && !isStandard(frame.Function) {
			return false
		}
	}
	return false
}

// isStandard reports whether a function is in one of the standard packages that a panic in the engine can pass through.
func isStandard(function string) bool {
	root := function[:max(0, strings.IndexAny(function, "./"))]
	return root == "" || root == "runtime" || root == "internal" || root == "slices" || root == "maps" || root == "iter"
}

// catch runs code from outside the engine, and returns its panic if it has one.
func catch(run func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = newPanicError(cause)
		}
	}()
	return run()
}

// runsWithoutPanic is [catch] for a rule's code that runs when the cluster changes, such as a [Topology] or an
// [Indexer]. There is no attempt to fail at that point, so after a panic the caller drops the cache that it
// was updating. The rule's next attempt builds the cache again, and the panic is then reported under that rule's name.
func runsWithoutPanic(run func()) bool {
	return catch(func() error { run(); return nil }) == nil
}
