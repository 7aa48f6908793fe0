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
	// Running is that of one with enough pods running.
	Running
)

// A Status is what a scheduler has to say on a PodGroup, in any dialect.
type Status struct {
	Phase Phase
	// Reason and Message are as in a pod's PodScheduled condition.
	Reason, Message string
	Running         int
}
