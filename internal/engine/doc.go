// Package engine holds the state of a cluster, and runs scheduling rules against it. It chooses a node for a pod,
// explains the choice, and picks victims for preemption. It makes no API calls and reads no files.
//
// Package algorithm is its public face. That package aliases the types declared here, and leaves out the calls
// that only berth itself makes. So the doc comments here are also the reference for people who write rules.
//
// # Where to start
//
// To write a rule, read [Predicate] and [Priority], then [View] for what a rule can ask, and [Reads] for how its
// results are cached.
//
// To learn the engine, follow [Cluster.Place]. It calls any extenders, takes the cluster's lock, runs the
// predicates, scores the nodes that pass, and picks the best. Doing all that for one pod is an attempt, and
// "to judge" a pod or a node means to run rules on it.
//
// kube-scheduler runs every rule on every node for every pod. This engine caches each rule's result for each node,
// and runs the rule again only where something that it reads has changed. Rules have no code for that. A property
// test, in churn_test.go, checks that caching changes no result.
//
// # The main path
//
//	cluster.go      Cluster, which Set and Delete keep up to date
//	rule.go         the interfaces that rules implement
//	rule_reads.go   how a rule declares what it reads
//	view.go         what a rule can ask of the cluster
//	place.go        one attempt from start to end, and how ties are broken
//	judge.go        the lock and the transaction around an attempt
//	filter.go       running the predicates
//	score.go        running the priorities
//	rejection.go    why a pod fits nowhere
//	explain.go      the refusals and scores of every node
//	transaction.go  changing the cluster and undoing the change, for any "what if"
//
// # Beside the main path
//
//	profile.go   the set of rules in use
//	pod.go       the pod being judged
//	nodeset.go   sets of nodes, as one bit for each node's slot
//	extender.go  calling extenders
//	audit.go     predicates that only report what they would refuse
//	ranking.go   the winner and the runner-up, with their scores by rule
//	relax.go     predicates that become preferences after a wait
//	release.go   what differs between Kubernetes releases
//	trace.go     recording which pods a rule's result could depend on
//	recheck.go   checking one node again with pods added or removed
//	panic.go     turning a panic into an error that names the rule
//	rule_try.go  finding custom rules that never work
//
// # The other parts
//
// The state_ files are what the cluster holds: nodes, assigned pods and their resource usage, affinity terms,
// images, Services, workloads and other API objects. They include the indexes over those, and the means to count
// pods by node ([Count]) and by topology domain ([Tally]). Start at state_nodes.go and state_pods.go.
//
// The cache_ files let rules run less often. Start at cache_results.go, which caches results and invalidates them
// when a node changes. cache_readers.go does so when another object changes, and cache_timers.go when time passes.
// cache_classes.go finds nodes that a rule cannot tell apart, cache_derived.go has [Derive], and cache_memory.go
// frees and reuses memory.
//
// The gang_ files place the pods of a PodGroup together. Start at gang_place.go. Each try in one domain is a
// trial, in gang_trial.go. Package gang reads the three kinds of PodGroup.
//
// The slow_ files are for work that may take too long to do under the lock, such as a search for devices.
// Start at [Compute]. What it cannot finish quickly becomes [SlowWork].
//
// The preempt files choose pods to evict, respect PodDisruptionBudgets, and keep room for nominated pods.
// Start at [Cluster.Preempt].
//
// The offer files advise another scheduler, when berth is its extender or checks its Bindings.
// Start at [Offer] and [Cluster.FilterOffer].
package engine
