package dump

import (
	"archive/tar"
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// An archive is read only once, so a file waits in memory until it is known whether it is part of a bundle.
const (
	maxWaitingBytes = 64 << 20
	maxWaitingFiles = 100_000
	maxPathBytes    = 1024
)

// A tree is a folder or an archive that is being read.
type tree struct {
	*reader
	bundles      map[string]bool // the paths of those found so far
	waiting      []member        // files in none of those bundles
	waitingBytes int
	files        int
}

// A member is a JSON or YAML file in a tree.
type member struct {
	name string // for messages
	path string // begins with a slash
	open func() (io.ReadCloser, error)
}

func (r *reader) newTree() *tree { return &tree{reader: r, bundles: map[string]bool{}} }

func isHidden(name string) bool { return name != "." && name != ".." && strings.HasPrefix(name, ".") }

func isJSONOrYAML(name string) bool {
	extension := path.Ext(strings.TrimSuffix(strings.ToLower(name), ".gz"))
	return slices.Contains([]string{".json", ".yaml", ".yml"}, extension)
}

func (r *reader) readFolder(folder string) error {
	absolute, err := filepath.Abs(folder) // the folder may itself be part of a bundle
	if err != nil {
		return fmt.Errorf("cannot read the folder %s: %w", folder, err)
	}
	t := r.newTree()
	err = fs.WalkDir(os.DirFS(folder), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return fmt.Errorf("cannot read the folder %s: %w", folder, err)
		}
		hidden := isHidden(path.Base(name))
		if hidden && entry.IsDir() {
			return fs.SkipDir
		}
		if hidden || entry.IsDir() || !isJSONOrYAML(name) {
			return nil
		}
		m := member{name: filepath.Join(folder, name), path: path.Join("/", filepath.ToSlash(absolute), name)}
		m.open = func() (io.ReadCloser, error) { return os.Open(m.name) }
		if t.discover(m) {
			return t.readMember(m)
		}
		t.waiting = append(t.waiting, m)
		return nil
	})
	if err != nil {
		return err
	}
	return t.finish("the folder " + folder)
}

// isTar looks for the mark that POSIX or GNU tar puts in a header.
func isTar(content *bufio.Reader) bool {
	const offset = 257
	header, _ := content.Peek(offset + 8) // any error comes again with the next read
	mark := string(header[min(offset, len(header)):])
	return strings.HasPrefix(mark, "ustar\x00") || mark == "ustar  \x00"
}

func (r *reader) readArchive(name string, content io.Reader) error {
	t := r.newTree()
	archive := tar.NewReader(content)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return damaged(name, err)
		}
		if err := t.addEntry(name, header, archive); err != nil {
			return err
		}
	}
	if _, err := io.Copy(io.Discard, content); err != nil { // gzip's checksum comes last
		return damaged(name, err)
	}
	return t.finish("the archive " + name)
}

func damaged(archive string, cause error) error {
	return fmt.Errorf("the archive %s is damaged or cut short (%w); copy it again", archive, cause)
}

// addEntry reads the archive's current file, or keeps it for later.
func (t *tree) addEntry(archive string, header *tar.Header, content io.Reader) error {
	name := path.Clean(header.Name)
	if header.Typeflag == tar.TypeDir || !isJSONOrYAML(name) || slices.ContainsFunc(strings.Split(name, "/"), isHidden) {
		return nil
	}
	if len(name) > maxPathBytes {
		return fmt.Errorf("the archive %s has a path of over %d bytes; unpack it, and give the folder", archive, maxPathBytes)
	}
	m := member{name: archive + ": " + printable(name), path: path.Join("/", name)}
	m.open = func() (io.ReadCloser, error) { return io.NopCloser(content), nil }
	if header.Linkname != "" {
		m.refuse("is a link")
	}
	switch {
	case t.discover(m):
		return t.readMember(m)
	case len(t.waiting) == maxWaitingFiles:
		return fmt.Errorf("the archive %s has over %d files outside a support bundle; unpack it, and give the folder", archive, maxWaitingFiles)
	case header.Size > int64(maxWaitingBytes-t.waitingBytes):
		m.refuse("is beyond the 64 MiB that an archive can have outside a support bundle")
	case header.Linkname == "":
		text, err := io.ReadAll(content)
		if err != nil {
			return damaged(archive, err)
		}
		t.waitingBytes += len(text)
		m.open = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(text)), nil }
	}
	t.waiting = append(t.waiting, m)
	return nil
}

// refuse makes it an error to open a file of an archive. A bundle may still pass over the file.
func (m *member) refuse(cause string) {
	err := fmt.Errorf("%s %s; unpack the archive, and give the folder", m.name, cause)
	m.open = func() (io.ReadCloser, error) { return nil, err }
}

func printable(name string) string {
	if strings.ContainsFunc(name, unicode.IsControl) {
		return strconv.Quote(name)
	}
	return name
}

// finish reads the files that have waited.
func (t *tree) finish(what string) error {
	if t.files == 0 {
		return fmt.Errorf("%s has no file that ends in .json, .yaml or .yml; name the files themselves", what)
	}
	for _, m := range t.waiting {
		if err := t.readMember(m); err != nil {
			return err
		}
	}
	return nil
}

func (t *tree) readMember(m member) error {
	f := &file{reader: t.reader, name: m.name}
	if inside, isBundled := t.pathInBundle(m); isBundled {
		return f.readBundled(m, inside)
	}
	return m.readWith(f.readObjects)
}

func (m member) readWith(read func(io.Reader) error) error {
	stream, err := m.open()
	if err != nil {
		return fmt.Errorf("cannot read the input: %w", err)
	}
	defer stream.Close()
	content, err := unzip(m.name, stream)
	if err != nil {
		return err
	}
	return read(content)
}
