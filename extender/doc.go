// Package extender speaks kube-scheduler's extender protocol, from both ends.
//
// Start at [NewHandler] to serve rules to a scheduler:
//
//	profile, err := rules.BuildExtender(p)
//	h := extender.NewHandler(cluster, profile, extender.Options{})
//	mux.Handle("/berth/", http.StripPrefix("/berth", h))
//
// The factory package's CreateExtender does that, and keeps the cluster up to
// date. Start at [NewClients] to call the extenders that a Policy lists.
package extender
