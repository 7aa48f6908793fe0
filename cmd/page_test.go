package cmd_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/berth-scheduler/berth/internal/testing/testcluster"
)

var screenshots = flag.String("page.screenshots", "", "a folder for pictures of the pages")

// A tab is that of a headless browser which can reach no host.
type tab struct {
	*testing.T
	ctx context.Context
}

func startBrowser(t *testing.T) tab {
	testcluster.SkipIfShort(t, "a browser")
	program, err := exec.LookPath("chromium")
	if err != nil {
		testcluster.Lacking(t, "this test needs chromium on the PATH")
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(program), chromedp.WSURLReadTimeout(2*time.Minute), chromedp.WindowSize(1280, 800),
		chromedp.DisableGPU, chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND"), chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	ctx, stop := chromedp.NewExecAllocator(t.Context(), options...)
	t.Cleanup(stop)
	ctx, _ = chromedp.NewContext(ctx) // which ends with its browser
	return tab{t, ctx}
}

func run[T any](b tab, action chromedp.Action[T]) T {
	b.Helper()
	value, err := chromedp.Run(b.ctx, action)
	if err != nil {
		b.Fatal(err)
	}
	return value
}

// open shows the page that a command prints.
func (b tab) open(name string, args ...string) {
	b.Helper()
	path := filepath.Join(b.TempDir(), name+".html")
	if err := os.WriteFile(path, []byte(berth(b.T, append(args, "-o", "html")...).ok(b.T)), 0o600); err != nil {
		b.Fatal(err)
	}
	run(b, chromedp.Navigate("file://"+path))
	b.want(`document.querySelectorAll("script, img, link, iframe, [src], [href], [onerror]").length`, "0")
	b.want(`document.documentElement.scrollWidth <= window.innerWidth`, "true")
	if *screenshots != "" {
		if err := os.WriteFile(filepath.Join(*screenshots, name+".png"), run(b, chromedp.FullScreenshot(100)), 0o600); err != nil {
			b.Fatal(err)
		}
	}
}

func (b tab) want(expression string, parts ...string) {
	b.Helper()
	got := run(b, chromedp.Evaluate[string]("String("+expression+")"))
	if len(parts) > 1 {
		wantAll(b.T, got, parts...)
	} else if got != parts[0] {
		b.Errorf("%s is %q, want %q", expression, got, parts[0])
	}
}

func TestPagesInABrowser(t *testing.T) {
	t.Parallel()
	const store, visible = "../examples/clusters/store.yaml", "document.body.innerText"
	b := startBrowser(t)

	b.open("explain", "explain", "report", "deploy/web", "ds/logs", "-f", store)
	b.want(visible, "store/report cannot be placed", "uncordon west-2", "is due a pod", "Policy: DefaultProvider")
	b.want(`[...document.querySelector(".matrix").rows].map(r => r.innerText.replaceAll("\t", "|")).slice(0, 2).join("\n")`,
		"Nodes|Which|PodFitsResources|CheckNodeUnschedulable|PodToleratesNodeTaints\n3|east-1, east-2, west-1|✗ Insufficient cpu|✓|✓")
	const barShare = "100 * bar.firstChild.offsetWidth / bar.offsetWidth"
	b.want(`[...document.querySelectorAll(".scores .bar")].map(bar => Math.floor(`+barShare+`))`, "40,27,17") // 58, 39 and 25 of 143

	b.open("simulate", "simulate", "--drain", "east-1", "--scale", "deploy/web=5", "-f", store)
	b.want(visible, "it has no controller", "it allows no disruption", "store/db-0 cannot be placed")
	b.want(`[...document.querySelector("#usage").rows[1].querySelectorAll(".bar")].map(bar => Math.round(`+barShare+`))`, "34,34")

	var cluster strings.Builder
	const hostile = `<img src=x onerror=alert(1)></td><script>`
	for i := range 5000 {
		fmt.Fprintf(&cluster, `{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "node-%d"},
			"spec": {"taints": [{"key": %q, "effect": "%s"}]},
			"status": {"capacity": {"cpu": "%dm", "pods": "9"}}}`, i, hostile, []string{"NoSchedule", "PreferNoSchedule"}[i%2], 1+i)
	}
	fmt.Fprintf(&cluster, `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": %q},
		"spec": {"containers": [{"resources": {"limits": {"cpu": "2"}}}]}}`, hostile)
	b.open("large", "explain", "-f", testcluster.File(t, cluster.String()))
	b.want(visible, "default/"+hostile+" fits 1501 of 5000 nodes", "needs a toleration for "+hostile)
	b.want(`document.body.scrollHeight < 2 * window.innerHeight`, "true")
	run(b, chromedp.Click("table.scores + details summary"))
	b.want(`[...document.querySelectorAll(".scores tr")].filter(row => row.checkVisibility()).length`, "1501")
}
