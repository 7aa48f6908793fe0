// Package kube has the small things that every part of berth needs in order to talk to an API server.
//
// Start at [ListWatch] to follow a resource, at [Release] and [Lacks] to ask a server what it
// has, and at [Unscheduled] for a pod's condition. The kinds that berth reads are in package kinds.
package kube
