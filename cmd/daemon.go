package cmd

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/berth-scheduler/berth/internal/kube/serve"
)

// daemonFlags are shared by the commands that run until they are stopped.
type daemonFlags struct {
	kube         *genericclioptions.ConfigFlags
	qps          float32
	burst        int
	healthListen string
	profiling    bool
	verbosity    int
	decisionLog  string
}

func (f *daemonFlags) addTo(c *cobra.Command) {
	c.Flags().Float32Var(&f.qps, "kube-api-qps", 2000, "the most requests a second to the API server")
	c.Flags().IntVar(&f.burst, "kube-api-burst", 4000, "the most requests in a burst")
	c.Flags().StringVar(&f.healthListen, "health-listen", "", "a second `address`, for /healthz, /readyz and /metrics alone, over plain HTTP")
	c.Flags().BoolVar(&f.profiling, "profiling", false, "serve /debug/pprof/profile, /debug/pprof/heap and the like beside /metrics")
	c.Flags().StringVar(&f.decisionLog, "decision-log", "", "append a line of JSON for each decision to this `file`, or - for standard output")
	c.Flags().IntVarP(&f.verbosity, "v", "v", 0, "log more, up to 4")
}

func (f *daemonFlags) check() error {
	switch {
	case *f.kube.Namespace != "":
		return usageError("this serves every namespace; leave out -n, and choose pods by their schedulerName")
	case f.qps <= 0 || f.burst <= 0:
		return usageError("--kube-api-qps and --kube-api-burst must be above 0")
	}
	return nil
}

// openDecisionLog returns nil without the flag. The file stays open until the process ends.
func (f *daemonFlags) openDecisionLog(c *cobra.Command) (io.Writer, error) {
	switch f.decisionLog {
	case "":
		return nil, nil
	case "-":
		signal.Ignore(syscall.SIGPIPE) // or a reader that ends would end the process
		return c.OutOrStdout(), nil
	}
	// Unlike O_WRONLY, this does not wait for a pipe's reader.
	file, err := os.OpenFile(f.decisionLog, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return nil, fmt.Errorf("cannot open the decision log: %w", err)
	}
	return file, nil
}

func (f *daemonFlags) server() (*rest.Config, error) {
	config, err := findServer(f.kube)
	if err != nil {
		return nil, err
	}
	config.QPS, config.Burst = f.qps, f.burst
	config.ContentType = runtime.ContentTypeProtobuf // which is not the default for Bindings
	return config, nil
}

func (d daemon) connect(server *rest.Config) (kubernetes.Interface, error) {
	d.log.Info("Starting", "server", server.Host, "version", release, "module", moduleVersion())
	return newClient(server)
}

// A daemon has the logger and the metrics of a long-running command, and runs its work together with its HTTP servers.
type daemon struct {
	log         *slog.Logger
	metrics     *prometheus.Registry
	decisionLog io.Writer
}

func (f *daemonFlags) newDaemon(c *cobra.Command) (daemon, error) {
	log := slog.New(slog.NewTextHandler(c.ErrOrStderr(), &slog.HandlerOptions{Level: slog.Level(-f.verbosity)}))
	klog.SetSlogLogger(log)
	decisionLog, err := f.openDecisionLog(c)
	return daemon{log, serve.NewMetrics(), decisionLog}, err
}

// A port is an HTTP server to run. It is skipped if its address is empty.
type port struct {
	what, address string
	handler       http.Handler
	tls           *tls.Config // nil for plain HTTP
}

// run opens the ports, then works and serves until a signal comes or one of them fails.
func (d daemon) run(ctx context.Context, work func(context.Context) error, ports ...port) error {
	ctx, stop := untilSignal(ctx)
	defer stop()
	group, ctx := errgroup.WithContext(ctx)
	for _, p := range ports {
		if p.address == "" {
			continue
		}
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", p.address)
		if err != nil {
			return fmt.Errorf("cannot serve %s: %w", p.what, err)
		}
		if p.tls != nil {
			listener = tls.NewListener(listener, p.tls)
		}
		d.log.Info("Serving "+p.what, "https", p.tls != nil, "address", listener.Addr().String())
		group.Go(func() error { return serve.Until(ctx, listener, p.handler, d.log) })
	}
	group.Go(func() error { return work(ctx) })
	return group.Wait()
}

// withBackground returns a function that does the work, and runs background until the work ends.
func withBackground(background func(context.Context), work func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		var running sync.WaitGroup
		defer running.Wait()
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		running.Go(func() { background(ctx) })
		return work(ctx)
	}
}
