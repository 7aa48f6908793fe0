package main

import (
	"archive/tar"
	"archive/zip"
	"crypto/sha256"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	oci "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

const here = runtime.GOOS + "/" + runtime.GOARCH

// enterClone stands in a clone whose program is quick to build.
func enterClone(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	clone := files{}
	shipped := []string{
		"LICENSE", "README.md", "docs/a", "deploy/berth/a", "deploy/manifests/a", "examples/clusters/a", "policy/policy.schema.json",
	}
	for _, name := range shipped {
		clone.add(name, 0o644, []byte(name))
	}
	clone.add("go.mod", 0o644, []byte("module stand.in\n"))
	clone.add("cmd/berth/main.go", 0o644, []byte(`package main; func main() { print("it runs") }`))
	check(t, os.CopyFS(".", fstest.MapFS(clone)))
}

func TestArchivesUnpackAndRunAndMatchTheirSums(t *testing.T) {
	enterClone(t)
	args := []string{"-version=1.2.3", "-platforms=" + here + " windows/amd64", "archives"}
	check(t, run(t.Context(), args))
	folder := "berth-1.2.3-" + runtime.GOOS + "-" + runtime.GOARCH
	const script = "tar xzf dist/$0.tar.gz && cd $0 && ./berth && cat examples/clusters/a"
	out, err := exec.CommandContext(t.Context(), "sh", "-c", script, folder).CombinedOutput()
	if want := "it runsexamples/clusters/a"; err != nil || string(out) != want {
		t.Errorf("got %q and %v, want %q", out, err, want)
	}
	windows, err := zip.OpenReader("dist/berth-1.2.3-windows-amd64.zip")
	check(t, err)
	_, err = windows.Open("berth-1.2.3-windows-amd64/berth.exe")
	check(t, err)
	check(t, windows.Close())

	sums := read(t, "dist/SHA256SUMS")
	check(t, run(t.Context(), args)) // which must give the same bytes
	var want []byte
	for _, name := range []string{folder + ".tar.gz", "berth-1.2.3-windows-amd64.zip"} {
		want = fmt.Appendf(want, "%x  %s\n", sha256.Sum256(read(t, filepath.Join("dist", name))), name)
	}
	if diff := cmp.Diff(string(want), string(sums)); diff != "" {
		t.Errorf("checksums (-want +got):\n%s", diff)
	}
}

func TestImageIsTheProgramAloneAndNotRoot(t *testing.T) {
	enterClone(t)
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	repository := strings.TrimPrefix(server.URL, "http://") + "/berth"
	for _, command := range []string{"push", "image"} {
		check(t, run(t.Context(), []string{"-version=1.2.3", "-platforms=linux/" + runtime.GOARCH, command, repository}))
	}
	tag, err := name.NewTag(repository + ":1.2.3")
	check(t, err)
	pulled, err := remote.Image(tag, remote.WithPlatform(oci.Platform{OS: "linux", Architecture: runtime.GOARCH}))
	check(t, err)
	loaded, err := tarball.ImageFromPath("dist/berth-1.2.3-image-"+runtime.GOARCH+".tar", &tag)
	check(t, err)

	for _, image := range []oci.Image{pulled, loaded} {
		config, err := image.ConfigFile()
		check(t, err)
		got := []string{config.Config.User, strings.Join(config.Config.Entrypoint, " ")}
		content := tar.NewReader(mutate.Extract(image))
		for header, err := content.Next(); err == nil; header, err = content.Next() {
			got = append(got, fmt.Sprintf("%s %o", header.Name, header.Mode))
		}
		if diff := cmp.Diff([]string{"65532:65532", "/berth", "LICENSE 644", "berth 755"}, got); diff != "" {
			t.Errorf("the image (-want +got):\n%s", diff)
		}
	}
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	return data
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
