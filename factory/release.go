package factory

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
)

// newestRelease is the last minor version of Kubernetes whose changes to scheduling berth knows of.
const newestRelease = 37

// followRelease keeps the cluster told of the server's version. Not knowing it stops nothing.
func (s *session) followRelease(ctx context.Context, asked func()) {
	var known uint
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		defer asked()
		if release := releaseOf(ctx, s.factory.client); release > 0 && release != known {
			known = release
			if s.cluster.SetRelease(known); known > newestRelease {
				s.factory.options.Logger.Warn("The server is newer than berth, which may overlook what has been added since",
					"server", fmt.Sprint("1.", known), "newestKnown", fmt.Sprint("1.", newestRelease))
			}
		}
	}, time.Minute)
}

// releaseOf returns the server's minor version, or 0 if it cannot be had.
func releaseOf(ctx context.Context, client kubernetes.Interface) uint {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	info, err := client.Discovery().ServerVersionWithContext(ctx)
	if err != nil {
		return 0
	}
	v, err := version.ParseGeneric(info.GitVersion)
	if err != nil {
		return 0
	}
	return v.Minor()
}
