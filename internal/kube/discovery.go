package kube

import (
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/kubernetes"
)

// Release returns the server's minor version, or 0 if it cannot be had.
func Release(ctx context.Context, client kubernetes.Interface) uint {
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

// Lacks reports whether the server is known to have a resource in none of these groups and versions.
func Lacks(ctx context.Context, client kubernetes.Interface, resource string, groupVersions ...string) bool {
	found, err := ServedVersion(ctx, client, resource, groupVersions...)
	return found == "" && err == nil
}

// ServedVersion returns the first of the groups and versions in which the server has a resource, or "".
func ServedVersion(ctx context.Context, client kubernetes.Interface, resource string, groupVersions ...string) (string, error) {
	for _, groupVersion := range groupVersions {
		list, err := client.Discovery().ServerResourcesForGroupVersionWithContext(ctx, groupVersion)
		switch {
		case apierrors.IsNotFound(err):
		case err != nil:
			return "", err
		case slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == resource }):
			return groupVersion, nil
		}
	}
	return "", nil
}
