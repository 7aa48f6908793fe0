package scheduler

// AtOnce keeps a loop that is asleep from waking until all of some changes have been made.
func (s *Scheduler) AtOnce(changes func()) {
	stir := s.swapStir(nil)
	changes()
	s.swapStir(stir)
	nudge(stir)
}

func (s *Scheduler) swapStir(stir chan struct{}) (old chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old, s.stir = s.stir, stir
	return old
}

// PostponeBatch has the loop go through its queue before it retries any pod, as it does just after a batch.
func (s *Scheduler) PostponeBatch() { s.parking.notBefore = s.clock.Now().Add(minWakeInterval) }
