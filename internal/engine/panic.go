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

// isStandard goes by the packages of the standard library through which a panic of the engine's can pass.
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

// survives is [catch] for the code of a rule that runs when the cluster changes, where
// there is no attempt to fail. The caller drops what that code was keeping up to date.
// The rule's next attempt then builds it again, and meets the panic under its own name.
func survives(run func()) bool {
	return catch(func() error { run(); return nil }) == nil
}
