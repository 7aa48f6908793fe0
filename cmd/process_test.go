package cmd_test

import (
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/berth-scheduler/berth/internal/testing/testcluster"
)

// A process is a running berth schedule or berth extender.
type process struct{ testcluster.Process }

func startBerth(t testing.TB, command string, args ...string) process {
	t.Helper()
	return process{testcluster.Run(t, "berth", append([]string{command, "--listen", "127.0.0.1:0"}, args...)...)}
}

// address returns that of --listen.
func (p process) address(t testing.TB) string { return p.addressAfter(t, "") }

func (p process) addressAfter(t testing.TB, prefix string) string {
	t.Helper()
	var match []string
	testcluster.Eventually(t, "an open port", func() bool {
		match = regexp.MustCompile(prefix + ` address=(\S+)\n`).FindStringSubmatch(p.Log())
		return match != nil
	})
	return match[1]
}

// fetch gets a path over plain HTTP or, with a body, posts to it. It returns the reply.
func (p process) fetch(t testing.TB, path, body string) string {
	t.Helper()
	method := http.MethodPost
	if body == "" {
		method = http.MethodGet
	}
	request, _ := http.NewRequestWithContext(t.Context(), method, "http://"+p.addressAfter(t, "https=false")+path, strings.NewReader(body))
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	reply, _ := io.ReadAll(response.Body)
	return string(reply)
}

func (p process) awaitOK(t testing.TB, path string) {
	t.Helper()
	testcluster.Eventually(t, path, func() bool { return strings.HasPrefix(p.fetch(t, path, ""), "ok\n") })
}

func wantQuiet(t testing.TB, p process) {
	t.Helper()
	if log := p.Log(); strings.Contains(log, "level=WARN") || strings.Contains(log, "level=ERROR") {
		t.Error("the log is not quiet")
	}
}

// metric returns the value of a series, or "".
func (p process) metric(t testing.TB, series string) string {
	t.Helper()
	_, rest, _ := strings.Cut(p.fetch(t, "/metrics", ""), "\n"+series+" ")
	value, _, _ := strings.Cut(rest, "\n")
	return value
}

func (p process) awaitText(t testing.TB, path, text string) {
	t.Helper()
	testcluster.Eventually(t, path+" to say "+text, func() bool { return strings.Contains(p.fetch(t, path, ""), text) })
}

func (p process) awaitLog(t testing.TB, text string) {
	t.Helper()
	testcluster.Eventually(t, "the log to say "+text, func() bool { return strings.Contains(p.Log(), text) })
}
