package factory

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/kube"
)

// followRelease passes the server's version to the cluster, once a minute. It calls asked after each try, even a
// failed one, since berth can run without knowing the version.
func (s *watchSet) followRelease(ctx context.Context, asked func()) {
	var known uint
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		defer asked()
		if release := kube.Release(ctx, s.factory.client); release > 0 && release != known {
			known = release
			s.cluster.SetRelease(known)
			if known > engine.NewestRelease {
				s.factory.options.Logger.Warn("The server is newer than berth, which may overlook what has been added since",
					"server", fmt.Sprint("1.", known), "newestKnown", fmt.Sprint("1.", engine.NewestRelease))
			}
		}
	}, time.Minute)
}
