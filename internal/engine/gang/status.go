package gang

// A Phase says how far a gang has got.
type Phase int

// The phases.
const (
	// Waiting is that of a gang with no pod bound.
	Waiting Phase = iota + 1
	// Incomplete is that of one with too few pods bound, and no way to bind the others.
	Incomplete
	// Scheduled is that of one with enough pods bound.
	Scheduled
	// Running is that of one with enough pods that run, or have succeeded.
	Running
	// Finished is that of one whose pods have all ended, and enough of them successfully.
	Finished
)

// A Status is what a scheduler has to say on a PodGroup, in any dialect.
type Status struct {
	Phase Phase
	// Reason and Message are as in a pod's PodScheduled condition.
	Reason, Message string
	// Running and Succeeded count pods.
	Running, Succeeded int
}
