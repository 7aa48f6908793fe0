package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"testing/fstest"
	"time"
)

// files are the contents of an archive. They all have one date, so that a commit always gives the same bytes.
type files fstest.MapFS

func (f files) add(name string, mode fs.FileMode, data []byte) {
	date := time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)
	f[name] = &fstest.MapFile{Data: data, Mode: mode, ModTime: date}
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		f[dir] = &fstest.MapFile{Mode: fs.ModeDir | 0o755, ModTime: date}
	}
}

// copy adds files and folders of the clone, under a folder.
func (f files) copy(under string, names ...string) (err error) {
	for _, root := range names {
		err = errors.Join(err, fs.WalkDir(os.DirFS("."), root, func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			data, err := os.ReadFile(name)
			f.add(path.Join(under, name), 0o644, data)
			return err
		}))
	}
	return err
}

func (f files) writeTarGz(w io.Writer) error {
	compressed := gzip.NewWriter(w)
	archive := tar.NewWriter(compressed)
	return errors.Join(archive.AddFS(fstest.MapFS(f)), archive.Close(), compressed.Close())
}

func (f files) writeZip(w io.Writer) error {
	archive := zip.NewWriter(w)
	return errors.Join(archive.AddFS(fstest.MapFS(f)), archive.Close())
}

// writeArchives writes an archive for each platform, with the program and every file that the manual's commands name.
func (r release) writeArchives(ctx context.Context) error {
	var sums []byte
	for _, p := range r.platforms {
		program, err := r.build(ctx, p)
		if err != nil {
			return err
		}
		folder := fmt.Sprintf("berth-%s-%s-%s", r.version, p.os, p.arch)
		content := files{}
		programName, name, pack := "berth", folder+".tar.gz", content.writeTarGz
		if p.os == "windows" {
			programName, name, pack = "berth.exe", folder+".zip", content.writeZip
		}
		content.add(path.Join(folder, programName), 0o755, program)
		shipped := []string{"LICENSE", "README.md", "docs", "deploy/berth", "deploy/manifests", "examples", "policy/policy.schema.json"}
		if err := content.copy(folder, shipped...); err != nil {
			return err
		}
		var archive bytes.Buffer
		if err := pack(&archive); err != nil {
			return err
		}
		if err := r.write(name, archive.Bytes()); err != nil {
			return err
		}
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(archive.Bytes()), name)
	}
	return r.write("SHA256SUMS", sums)
}
