// Dist builds what is shipped: archives for "make dist", and an image for "make image"
// and "make push". It runs in the root of a clone. Start at run.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

func main() {
	if err := run(context.Background(), os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

// A release is what to build, and where to.
type release struct {
	version, out string
	platforms    []platform
	scratch      string
}

type platform struct{ os, arch string }

func run(ctx context.Context, args []string) (err error) {
	var r release
	flags := flag.NewFlagSet("dist", flag.ExitOnError)
	flags.StringVar(&r.version, "version", "", "names the archives, and is the image's tag")
	flags.StringVar(&r.out, "out", "dist", "the `folder` for archives and the image's file")
	platforms := flags.String("platforms", "", "such as linux/amd64, with spaces between them")
	_ = flags.Parse(args) // it exits on an error
	for name := range strings.FieldsSeq(*platforms) {
		system, arch, _ := strings.Cut(name, "/")
		r.platforms = append(r.platforms, platform{system, arch})
	}
	if r.version == "" || r.platforms == nil {
		return errors.New("give -version and -platforms")
	}
	r.scratch, err = os.MkdirTemp("", "dist")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(r.scratch)) }()

	switch flags.Arg(0) {
	case "archives":
		return r.writeArchives(ctx)
	case "image":
		return r.writeImages(ctx, flags.Arg(1))
	case "push":
		return r.push(ctx, flags.Arg(1))
	}
	return errors.New("say archives, image REPOSITORY or push REPOSITORY")
}

// build returns a static program that needs no file beside it.
func (r release) build(ctx context.Context, p platform) ([]byte, error) {
	path := filepath.Join(r.scratch, p.os+"-"+p.arch)
	command := exec.CommandContext(ctx, "go", "build", "-trimpath", "-ldflags=-s -w", "-o", path, "./cmd/berth")
	command.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+p.os, "GOARCH="+p.arch)
	command.Stderr = os.Stderr
	if err := command.Run(); err != nil {
		return nil, fmt.Errorf("building for %s/%s: %w", p.os, p.arch, err)
	}
	return os.ReadFile(path)
}

func (r release) write(name string, data []byte) error {
	if err := os.MkdirAll(r.out, 0o755); err != nil {
		return err
	}
	fmt.Println(filepath.Join(r.out, name))
	return os.WriteFile(filepath.Join(r.out, name), data, 0o644)
}
