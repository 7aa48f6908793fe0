package engine

// changeLogSize bounds how far a column can fall behind and still catch up.
const changeLogSize = 1 << 12

// A changeLog remembers the slots of the most recent changes.
type changeLog struct {
	ring [changeLogSize]int32
	end  uint64 // the number of changes ever recorded
}

func (log *changeLog) record(slot int32) {
	log.ring[log.end%changeLogSize] = slot
	log.end++
}

// strike removes from the set every slot that may have changed since the log's
// end was at start.
func (log *changeLog) strike(set *NodeSet, start uint64) {
	if log.end-start > changeLogSize {
		clear(set.words)
		return
	}
	for i := start; i < log.end; i++ {
		set.remove(log.ring[i%changeLogSize])
	}
}
