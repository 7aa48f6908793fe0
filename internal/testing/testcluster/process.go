package testcluster

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// A Process is a program that runs until its test ends. If that fails, the end of its log is shown.
type Process struct {
	command *exec.Cmd
	logPath string
	exited  chan struct{}
}

// Run starts a program.
func Run(t testing.TB, program string, args ...string) Process {
	t.Helper()
	p := Process{exec.CommandContext(t.Context(), program, args...), filepath.Join(t.TempDir(), "log"), make(chan struct{})}
	log, err := os.Create(p.logPath)
	check(t, err)
	defer log.Close()
	p.command.Stderr = log
	check(t, p.command.Start())
	go func() {
		_ = p.command.Wait() // Status has the outcome
		close(p.exited)
	}()
	t.Cleanup(func() {
		<-p.exited // the end of the test kills it
		if log := p.Log(); t.Failed() {
			t.Logf("the log of %s ends:\n%s", filepath.Base(program), log[max(0, len(log)-4096):])
		}
	})
	return p
}

// The releases that tests can run, named by the variables that hold their folders.
const (
	Current = "KUBEBUILDER_ASSETS"
	// LastWithPolicy is 1.22, the last release that reads a Policy file.
	LastWithPolicy = "BERTH_KUBERNETES_1_22"
)

// RunKubeScheduler starts a release's kube-scheduler, with no port open and, unless
// the arguments say otherwise, no leader election.
func RunKubeScheduler(t testing.TB, release string, args ...string) Process {
	t.Helper()
	args = append([]string{"--secure-port=0", "--leader-elect=false"}, args...)
	return Run(t, filepath.Join(folderOf(t, release), "kube-scheduler"), args...)
}

// RunControllers starts kube-controller-manager with only the controllers named.
func (c *Cluster) RunControllers(t testing.TB, names string, args ...string) {
	t.Helper()
	args = append(args, "--kubeconfig", c.Kubeconfig, "--secure-port=0", "--leader-elect=false")
	args = append(args, "--controllers", names, "--pvclaimbinder-sync-period=1s", "--kube-api-qps=1000")
	Run(t, filepath.Join(folderOf(t, Current), "kube-controller-manager"), args...)
}

// Kubectl returns a command that has all rights on the cluster.
func (c *Cluster) Kubectl(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	command := exec.CommandContext(t.Context(), filepath.Join(folderOf(t, Current), "kubectl"), args...)
	command.Env = append(os.Environ(), "KUBECONFIG="+c.Kubeconfig, "HOME="+t.TempDir())
	return command
}

// Shell returns a command that has kubectl and helm on its PATH, and the given kubeconfig or, with "", one of no cluster.
func Shell(t testing.TB, kubeconfig, script string) *exec.Cmd {
	t.Helper()
	if kubeconfig == "" {
		kubeconfig = File(t, "")
	}
	path := strings.Join([]string{folderOf(t, Current), folderOf(t, helm), os.Getenv("PATH")}, string(os.PathListSeparator))
	command := exec.CommandContext(t.Context(), "sh", "-ec", script)
	command.Env = []string{"KUBECONFIG=" + kubeconfig, "HOME=" + t.TempDir(), "PATH=" + path}
	return command
}

// Promtool returns a command that runs Prometheus' tool for rules.
func Promtool(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	if _, err := exec.LookPath("promtool"); err != nil {
		Lacking(t, "this test needs promtool on the PATH")
	}
	return exec.CommandContext(t.Context(), "promtool", args...)
}

const helm = "BERTH_HELM"

func folderOf(t testing.TB, release string) string {
	t.Helper()
	SkipIfShort(t, "Kubernetes' own programs or Helm")
	if os.Getenv(release) == "" {
		Lacking(t, "this test needs Kubernetes' own programs or Helm: run make test with micromamba on the PATH, "+
			"or set "+release+" to their folder")
	}
	return os.Getenv(release)
}

// SkipIfShort keeps a test out of the quick run, and says what it needs.
func SkipIfShort(t testing.TB, needs string) {
	t.Helper()
	if testing.Short() {
		t.Skip("-short leaves out the tests that need " + needs)
	}
}

// Lacking skips a test because a program is missing or, if $BERTH_REQUIRE_CLUSTER is set, fails it.
func Lacking(t testing.TB, how string) {
	t.Helper()
	if os.Getenv("BERTH_REQUIRE_CLUSTER") == "" {
		t.Skip(how)
	}
	t.Fatal(how)
}

// Log returns what the program has written to standard error.
func (p Process) Log() string {
	text, _ := os.ReadFile(p.logPath) // nothing else touches the file
	return string(text)
}

// Signal sends a signal, unless the program has exited.
func (p Process) Signal(signal syscall.Signal) { _ = p.command.Process.Signal(signal) }

// Running reports whether the program has yet to exit.
func (p Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Status waits for the program to exit.
func (p Process) Status(t testing.TB) int {
	t.Helper()
	Eventually(t, "the program to exit", func() bool { return !p.Running() })
	return p.command.ProcessState.ExitCode()
}

// Stop sends SIGTERM, and expects exit status 0.
func (p Process) Stop(t testing.TB) {
	t.Helper()
	p.Signal(syscall.SIGTERM)
	if p.Status(t) != 0 {
		t.Errorf("after SIGTERM: %v", p.command.ProcessState)
	}
}

// File writes a file that lasts as long as the test, and returns its path.
func File(t testing.TB, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}
