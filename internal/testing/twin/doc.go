// Package twin holds berth's plans against a real control plane. It has only tests.
//
// Each seed makes a small cluster and one change. The test asks berth simulate about the change, makes it,
// and compares the gate's answer with what happened. The API server, the controllers and the scheduler are
// Kubernetes' own. The kubelets, the provisioner and the marking of lost nodes are stand-ins.
//
// rebalance_test.go runs berth rebalance --execute on the same control plane.
package twin
