package testcluster

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
)

// A Process is a program that runs until its test ends. If that fails, the end of its log is shown.
type Process struct {
	command *exec.Cmd
	logPath string
}

// Run starts a program.
func Run(t *testing.T, program string, args ...string) Process {
	t.Helper()
	p := Process{exec.CommandContext(t.Context(), program, args...), filepath.Join(t.TempDir(), "log")}
	log, err := os.Create(p.logPath)
	check(t, err)
	defer log.Close()
	p.command.Stderr = log
	check(t, p.command.Start())
	t.Cleanup(func() {
		_ = p.command.Wait() // the end of the test kills it
		if log := p.Log(); t.Failed() {
			t.Logf("the log of %s ends:\n%s", filepath.Base(program), log[max(0, len(log)-4096):])
		}
	})
	return p
}

// The releases of kube-scheduler that tests can run, named by the variables that hold their folders.
const (
	Current = "KUBEBUILDER_ASSETS"
	// LastWithPolicy is 1.22, the last release that reads a Policy file.
	LastWithPolicy = "BERTH_KUBERNETES_1_22"
)

// RunKubeScheduler starts a release's kube-scheduler, with no port open.
func RunKubeScheduler(t *testing.T, release string, args ...string) Process {
	t.Helper()
	return Run(t, filepath.Join(folderOf(t, release), "kube-scheduler"), append(args, "--secure-port=0", "--leader-elect=false")...)
}

// folderOf skips the test if the release is missing or, if $BERTH_REQUIRE_CLUSTER is set, fails it.
func folderOf(t *testing.T, release string) string {
	t.Helper()
	folder, how := os.Getenv(release), "this test needs Kubernetes' own programs: run make test with micromamba on the PATH, or set "+release+" to their folder"
	if cmp.Or(folder, os.Getenv("BERTH_REQUIRE_CLUSTER")) == "" {
		t.Skip(how)
	} else if folder == "" {
		t.Fatal(how)
	}
	return folder
}

// Log returns what the program has written to standard error.
func (p Process) Log() string {
	text, _ := os.ReadFile(p.logPath) // nothing else touches the file
	return string(text)
}

// Stop sends SIGTERM, and expects exit status 0.
func (p Process) Stop(t *testing.T) {
	t.Helper()
	check(t, p.command.Process.Signal(syscall.SIGTERM))
	if err := p.command.Wait(); err != nil {
		t.Errorf("after SIGTERM: %v", err)
	}
}

// File writes a file that lasts as long as the test, and returns its path.
func File(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}
