package election

import (
	"context"
	"log/slog"
	"strings"
	"testing"

	"github.com/go-logr/logr"
)

func TestAnElectorThatIsStoppedLogsNoError(t *testing.T) {
	var log strings.Builder
	campaign, resign := context.WithCancel(t.Context())
	logger := logr.FromSlogHandler(untilDone{slog.NewTextHandler(&log, nil), campaign})
	logger.Error(context.DeadlineExceeded, "before")
	resign()
	logger.Error(context.Canceled, "after")
	if got := log.String(); !strings.Contains(got, "before") || strings.Contains(got, "after") {
		t.Errorf("want the first error alone, and got:\n%s", got)
	}
}
