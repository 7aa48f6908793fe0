package cmd_test

import (
	"io/fs"
	"os"
	"os/exec"
	"path"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	. "github.com/berth-scheduler/berth/internal/testing/fixture"
	"github.com/berth-scheduler/berth/internal/testing/testcluster"
)

// manualPages returns the path of every page, from the root of the repository.
func manualPages(t testing.TB) []string {
	t.Helper()
	pages := []string{"README.md", "CHANGELOG.md"}
	err := fs.WalkDir(os.DirFS(".."), "docs", func(name string, _ fs.DirEntry, err error) error {
		if path.Ext(name) == ".md" {
			pages = append(pages, name)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return pages
}

func readFromRoot(name string) string { return string(Must(fs.ReadFile(os.DirFS(".."), name))) }

// runWithoutCluster runs a command of the manual in the root of the repository, and returns all that it prints.
func runWithoutCluster(t *testing.T, line string) (output string, status int) {
	t.Helper()
	args := strings.Fields(strings.ReplaceAll(line, "\\\n", ""))
	command := exec.CommandContext(t.Context(), args[0], args[1:]...)
	command.Dir = ".."
	command.Env = append(os.Environ(), "KUBECONFIG="+testcluster.File(t, ""), "GORACE=atexit_sleep_ms=0")

	// With the same flags as this test, "go run" finds the packages compiled already.
	build, _ := debug.ReadBuildInfo()
	if slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		command.Env = append(command.Env, "GOFLAGS=-race "+os.Getenv("GOFLAGS"))
	}

	printed, err := command.CombinedOutput()
	if command.ProcessState == nil {
		t.Fatalf("%s: %v", line, err)
	}
	return string(printed), command.ProcessState.ExitCode()
}

// A guide shows code only by quoting an example, which a console block then runs. The line before the code names the file.
func TestGuidesQuoteTheExamples(t *testing.T) {
	block := regexp.MustCompile("(?s)(?:<!-- quoted from (\\S+) -->\n)?```(?:go|yaml|json)\n(.*?)```")
	checked := 0
	for _, page := range manualPages(t) {
		if path.Dir(page) != "docs/guides" {
			continue
		}
		for _, match := range block.FindAllStringSubmatch(readFromRoot(page), -1) {
			file, code := match[1], match[2]
			if file == "" {
				t.Errorf("%s: put <!-- quoted from FILE --> on the line before this code:\n%s", page, code)
			} else if !strings.Contains(readFromRoot(file), code) {
				t.Errorf("%s: %s does not contain:\n%s", page, file, code)
			}
			checked++
		}
	}
	if checked == 0 {
		t.Error("found no code in the guides")
	}
}

func TestManualLinksResolve(t *testing.T) {
	link := regexp.MustCompile(`\]\(([^)\s]+)\)`)
	for _, page := range manualPages(t) {
		for _, match := range link.FindAllStringSubmatch(proseOf(page), -1) {
			target := match[1]
			if strings.Contains(target, "://") {
				continue
			}
			relative, anchor, hasAnchor := strings.Cut(target, "#")
			file := page
			if relative != "" {
				file = path.Join(path.Dir(page), relative)
			}
			if _, err := fs.Stat(os.DirFS(".."), file); err != nil {
				t.Errorf("%s links to %s: %v", page, target, err)
			} else if hasAnchor && !slices.Contains(anchorsOf(file), anchor) {
				t.Errorf("%s links to %s, but the anchors of %s are %q", page, target, file, anchorsOf(file))
			}
		}
	}
}

// proseOf returns a page without its blocks of code, in which brackets and # have other meanings.
func proseOf(page string) string {
	return regexp.MustCompile("(?s)```.*?```").ReplaceAllString(readFromRoot(page), "")
}

// anchorsOf returns the anchors that GitHub gives to a page's headings.
func anchorsOf(page string) []string {
	punctuation := regexp.MustCompile(`[^\w -]`)
	var anchors []string
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)$`).FindAllStringSubmatch(proseOf(page), -1) {
		words := punctuation.ReplaceAllString(strings.ToLower(heading[1]), "")
		anchors = append(anchors, strings.ReplaceAll(words, " ", "-"))
	}
	return anchors
}
