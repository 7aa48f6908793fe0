package engine

// changeLogSize is how many changes a cache can fall behind by. Beyond that, all of its results are
// invalidated.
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

// invalidate removes from the set every slot that may have changed since log.end was equal to start.
func (log *changeLog) invalidate(set *NodeSet, start uint64) {
	if log.end-start > changeLogSize {
		clear(set.words)
		return
	}
	for i := start; i < log.end; i++ {
		set.remove(log.ring[i%changeLogSize])
	}
}
