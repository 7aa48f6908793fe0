package progress

import (
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestMeterShowsAfterASecondAndGivesWayToOutput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var terminal strings.Builder
		m := Start(&terminal)
		after := func(d time.Duration, want string) {
			t.Helper()
			<-time.After(d) // on the bubble's clock
			synctest.Wait()
			m.mu.Lock()
			defer m.mu.Unlock()
			if got := strings.ReplaceAll(terminal.String(), erase, "|"); got != want {
				t.Errorf("the terminal got %q, want %q", got, want)
			}
			terminal.Reset()
		}
		m.Begin("Placing", 9)
		m.Step()
		after(delay-1, "")
		after(1, "|Placing: 1 of 9")
		_, _ = io.WriteString(m.Share(&terminal), "half a")
		after(time.Minute, "|half a")
		_, _ = io.WriteString(m.Share(&terminal), " line\n")
		after(delay, " line\n|Placing: 1 of 9")
		m.Stop()
		after(time.Minute, "|")
	})
}
