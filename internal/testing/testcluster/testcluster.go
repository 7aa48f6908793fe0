// Package testcluster gives tests a real API server of their own. Start at [Start] and [Pool].
//
// There are no kubelets or controllers: nodes are plain objects, and a deleted
// pod goes at once.
package testcluster

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	authenticationv1 "k8s.io/api/authentication/v1"
	v1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/berth-scheduler/berth/internal/testing/fixture"
)

// A Cluster is etcd and kube-apiserver on loopback.
type Cluster struct {
	Config *rest.Config
	Client kubernetes.Interface
	// Kubeconfig is the path of a file with the same rights, which are all.
	Kubeconfig string

	env     *envtest.Environment
	generic client.Client
}

// Start runs the programs in $KUBEBUILDER_ASSETS until the test ends. Without
// them it skips the test or, if $BERTH_REQUIRE_CLUSTER is set, fails it. Under -short
// it always skips. It never uses an existing cluster, whatever the environment says.
func Start(t testing.TB, serverFlags ...string) *Cluster {
	t.Helper()
	return StartRelease(t, Current, serverFlags...)
}

// StartRelease is [Start] for any release.
func StartRelease(t testing.TB, release string, serverFlags ...string) *Cluster {
	t.Helper()
	env := ControlPlane(folderOf(t, release), t.TempDir())
	if release == LastWithPolicy {
		env.ControlPlane.APIServer.Configure().Disable("shutdown-watch-termination-grace-period")
	}
	for _, flag := range serverFlags {
		name, value, _ := strings.Cut(strings.TrimPrefix(flag, "--"), "=")
		env.ControlPlane.APIServer.Configure().Set(name, value)
	}
	_, err := env.Start()
	check(t, err)
	t.Cleanup(func() { check(t, env.Stop()) })
	return connect(t, env)
}

// connect gives a test its own clients for a control plane that has started.
func connect(t testing.TB, env *envtest.Environment) *Cluster {
	t.Helper()
	config := rest.CopyConfig(env.Config)
	config.QPS = -1
	generic, err := client.New(config, client.Options{})
	check(t, err)
	c := &Cluster{
		Config:     config,
		Client:     kubernetes.NewForConfigOrDie(config),
		Kubeconfig: File(t, string(env.KubeConfig)),
		env:        env,
		generic:    generic,
	}
	Eventually(t, "the default namespace", func() bool {
		_, err := c.Client.CoreV1().Namespaces().Get(t.Context(), metav1.NamespaceDefault, metav1.GetOptions{})
		return err == nil
	})
	return c
}

// ControlPlane configures the programs in a folder, but does not start them. It is for callers that are not tests.
func ControlPlane(programs, certDir string) *envtest.Environment {
	silenceEnvtest()
	env := &envtest.Environment{
		UseExistingCluster: new(false), ControlPlaneStartTimeout: 2 * time.Minute, ControlPlaneStopTimeout: time.Minute,
	}
	env.ControlPlane.Etcd = &envtest.Etcd{Path: filepath.Join(programs, "etcd")}
	server := env.ControlPlane.GetAPIServer()
	server.Path = filepath.Join(programs, "kube-apiserver")
	server.CertDir = certDir // envtest would delete a folder of its own at a restart
	// Two of these wait for controllers that do not run here. The third would not let a pod state its own priority.
	server.Configure().Set("disable-admission-plugins", "ServiceAccount,TaintNodesByCondition,Priority")
	server.Configure().Set("shutdown-watch-termination-grace-period", "1s")
	return env
}

// envtest complains of having no logger, and that is a global one that two tests must not set at once.
var silenceEnvtest = sync.OnceFunc(func() { log.SetLogger(logr.Discard()) }) //nolint:gochecknoglobals // see above

// Restart stops the API server, and starts it again on the same address and data.
func (c *Cluster) Restart(t testing.TB) {
	t.Helper()
	check(t, c.env.ControlPlane.APIServer.Stop())
	check(t, c.env.ControlPlane.APIServer.Start())
}

// KubeconfigFor returns the path of a kubeconfig for a user who has only the rights that a test grants.
func (c *Cluster) KubeconfigFor(t testing.TB, user string) string {
	t.Helper()
	added, err := c.env.AddUser(envtest.User{Name: user}, nil)
	check(t, err)
	text, err := added.KubeConfig()
	check(t, err)
	return File(t, string(text))
}

// KubeconfigAs returns the path of a kubeconfig with a ServiceAccount's token.
func (c *Cluster) KubeconfigAs(t testing.TB, namespace, account string) string {
	t.Helper()
	accounts := c.Client.CoreV1().ServiceAccounts(namespace)
	granted, err := accounts.CreateToken(t.Context(), account, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	check(t, err)
	config, err := clientcmd.Load(c.env.KubeConfig)
	check(t, err)
	for name := range config.AuthInfos {
		config.AuthInfos[name] = &clientcmdapi.AuthInfo{Token: granted.Status.Token}
	}
	text, err := clientcmd.Write(*config)
	check(t, err)
	return File(t, string(text))
}

// Create stores objects, and deletes those that are left when the test ends.
func (c *Cluster) Create(t testing.TB, objects ...fixture.Object) {
	t.Helper()
	for _, obj := range objects {
		check(t, c.generic.Create(t.Context(), obj.Object().(client.Object)))
		t.Cleanup(func() { c.Delete(t, obj) })
	}
}

// InstallCRD has the server take a namespaced kind. The properties are the JSON Schemas of the members of its spec.
// Its status can be anything.
func (c *Cluster) InstallCRD(t testing.TB, apiVersion, kind, properties string) {
	t.Helper()
	group, version, _ := strings.Cut(apiVersion, "/")
	crd := &apiextensionsv1.CustomResourceDefinition{}
	check(t, json.Unmarshal(fmt.Appendf(nil, `{"metadata": {"name": "%[4]s.%[1]s"}, "spec": {
		"group": %[1]q, "scope": "Namespaced", "names": {"kind": %[3]q, "plural": %[4]q},
		"versions": [{"name": %[2]q, "served": true, "storage": true, "subresources": {"status": {}}, "schema": {"openAPIV3Schema": {
			"type": "object", "properties": {
				"spec": {"type": "object", "properties": %[5]s},
				"status": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}}}}]}}`,
		group, version, kind, strings.ToLower(kind)+"s", properties), crd))
	if strings.HasSuffix(group, ".k8s.io") {
		crd.Annotations = map[string]string{apiextensionsv1.KubeAPIApprovedAnnotation: "unapproved, for a test"}
	}
	_, err := envtest.InstallCRDs(c.Config, envtest.CRDInstallOptions{CRDs: []*apiextensionsv1.CustomResourceDefinition{crd}})
	check(t, err)
}

// Delete removes an object, if it is there, with no grace period.
func (c *Cluster) Delete(t testing.TB, obj fixture.Object) {
	t.Helper()
	ctx := context.WithoutCancel(t.Context()) // the test's context has ended by the time of a clean-up
	inBackground := client.PropagationPolicy(metav1.DeletePropagationBackground)
	err := c.generic.Delete(ctx, obj.Object().(client.Object), client.GracePeriodSeconds(0), inBackground)
	check(t, client.IgnoreNotFound(err))
}

// Pod reads a pod of the default namespace.
func (c *Cluster) Pod(t testing.TB, name string) *v1.Pod {
	t.Helper()
	pod, err := c.Client.CoreV1().Pods(metav1.NamespaceDefault).Get(t.Context(), name, metav1.GetOptions{})
	check(t, err)
	return pod
}

// Fate returns the node of a pod, or "reason: message" while it is marked as not scheduled.
func Fate(pod *v1.Pod) string {
	for _, c := range pod.Status.Conditions {
		if c.Type == v1.PodScheduled && c.Status == v1.ConditionFalse {
			return pod.Spec.NodeName + c.Reason + ": " + c.Message
		}
	}
	return pod.Spec.NodeName
}

// Await waits for a pod of the default namespace to have the given [Fate].
func (c *Cluster) Await(t testing.TB, name, want string) {
	t.Helper()
	var got string
	isAsWanted := func() bool {
		got = Fate(c.Pod(t, name))
		return got == want
	}
	if !becomesTrue(t, patience, isAsWanted) {
		t.Fatalf("%s is %q, want %q", name, got, want)
	}
}

// Eventually waits for a condition, and fails the test if it never holds.
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	EventuallyWithin(t, patience, what, condition)
}

// EventuallyWithin is [Eventually] with a time limit of its own, for what is known to take long.
func EventuallyWithin(t testing.TB, limit time.Duration, what string, condition func() bool) {
	t.Helper()
	if !becomesTrue(t, limit, condition) {
		t.Fatalf("gave up waiting for %s", what)
	}
}

// patience is a limit that only a broken test reaches, yet one that is far
// below the time for which a pod stays parked when its wake-up is missed.
const patience = time.Minute

func becomesTrue(t testing.TB, limit time.Duration, condition func() bool) bool {
	t.Helper()
	return wait.PollUntilContextTimeout(t.Context(), limit/6000, limit, true,
		func(context.Context) (bool, error) { return condition(), nil }) == nil
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
