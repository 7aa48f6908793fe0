package scheduler

// AtOnce keeps a loop that is asleep from waking until all of some changes have been made.
func (s *Scheduler) AtOnce(changes func()) {
	wakeup := s.swapWakeup(nil)
	changes()
	s.swapWakeup(wakeup)
	signal(wakeup)
}

func (s *Scheduler) swapWakeup(wakeup chan struct{}) (old chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old, s.wakeup = s.wakeup, wakeup
	return old
}

// PostponeBatch has the loop go through its queue before it retries any pod, as it does just after a batch.
func (s *Scheduler) PostponeBatch() {
	s.unschedulablePods.notBefore = s.clock.Now().Add(minRequeueInterval)
}
