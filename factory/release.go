package factory

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/kube"
)

// followRelease keeps the cluster told of the server's version. Not knowing it stops nothing.
func (s *session) followRelease(ctx context.Context, asked func()) {
	var known uint
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		defer asked()
		if release := kube.Release(ctx, s.factory.client); release > 0 && release != known {
			known = release
			if s.cluster.SetRelease(known); known > engine.NewestRelease {
				s.factory.options.Logger.Warn("The server is newer than berth, which may overlook what has been added since",
					"server", fmt.Sprint("1.", known), "newestKnown", fmt.Sprint("1.", engine.NewestRelease))
			}
		}
	}, time.Minute)
}
