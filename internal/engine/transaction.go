package engine

// A Transaction groups changes to the cluster so that they can be undone. Every "what if" uses one: change the
// cluster, ask about it, and then commit or roll back. A rollback costs about as much as the changes did, and
// updates the caches like any other change.
//
// Transactions nest, and must be ended from the innermost out. A transaction covers every change to nodes,
// pods, nominations and other objects, whichever goroutine makes it. So do not call [Cluster.Begin] on a
// cluster that a watch is feeding. The engine's own transactions are safe there, because they begin and end under the lock.
type Transaction struct {
	cluster *Cluster
	start   savepoint
	ended   bool
}

// Begin starts a transaction. It is usual to defer its [Transaction.Rollback] at once.
func (c *Cluster) Begin() *Transaction {
	c.mu.Lock()
	defer c.mu.Unlock()
	return &Transaction{cluster: c, start: c.begin()}
}

// Rollback undoes the changes, unless the transaction has ended already.
func (t *Transaction) Rollback() { t.end(t.cluster.rollback) }

// Commit keeps the changes. An outer transaction can still undo them.
func (t *Transaction) Commit() { t.end(t.cluster.commit) }

func (t *Transaction) end(how func(savepoint)) {
	t.cluster.mu.Lock()
	defer t.cluster.mu.Unlock()
	if !t.ended {
		t.ended = true
		how(t.start)
	}
}

// OnRollback lets state that is kept beside the cluster share its transactions. If one is
// open, its rollback calls restore, which must not use the cluster.
func (c *Cluster) OnRollback(restore func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.onRollback(restore)
}

// An undoLog has the changes of the open transactions, oldest first.
type undoLog struct {
	changes []change
	depth   int // of the open transactions
}

// A savepoint is the state of the log when a transaction began.
type savepoint struct{ changes, depth int }

// A change is one entry of the undo log. Changes to pods are plain data instead of closures, because the
// search for victims makes very many of them.
type change struct {
	kind    changeKind
	slot    int32
	pod     *AssignedPod
	restore func()
}

type changeKind uint8

const (
	otherChange changeKind = iota
	podAdded
	podRemoved
	podAddedLocally
	podRemovedLocally
)

func (c *Cluster) begin() savepoint {
	start := savepoint{len(c.undo.changes), c.undo.depth}
	c.undo.depth++
	return start
}

func (c *Cluster) record(made change) {
	if c.undo.depth > 0 {
		c.undo.changes = append(c.undo.changes, made)
	}
}

func (c *Cluster) onRollback(restore func()) { c.record(change{restore: restore}) }

func (c *Cluster) commit(start savepoint) {
	c.undo.depth = start.depth
	if start.depth == 0 {
		c.undo.truncate(0)
	}
}

// rollback also ends any inner transaction that a panic has left open.
func (c *Cluster) rollback(start savepoint) {
	c.undo.depth = 0 // so that undoing is not recorded
	for i := len(c.undo.changes) - 1; i >= start.changes; i-- {
		c.revert(&c.undo.changes[i])
	}
	c.undo.truncate(start.changes)
	c.undo.depth = start.depth
}

func (c *Cluster) revert(made *change) {
	switch made.kind {
	case podAdded:
		c.deletePod(made.pod.PodID)
	case podRemoved:
		c.setPod(made.pod)
	case podAddedLocally:
		c.removeLocally(made.pod, made.slot)
	case podRemovedLocally:
		c.addLocally(made.pod, made.slot)
	default:
		made.restore()
	}
}

func (log *undoLog) truncate(length int) {
	clear(log.changes[length:])
	log.changes = log.changes[:length]
}
