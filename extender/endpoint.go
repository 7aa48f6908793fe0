package extender

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/transport"

	"github.com/berth-scheduler/berth/policy"
)

const (
	defaultTimeout = 5 * time.Second
	// idleConnections is enough for all the binds that a scheduler sends at once.
	idleConnections = 64
	// maxNodesUnderWay bounds the memory of the requests that send whole nodes, when many of them hang.
	maxNodesUnderWay = 50_000
)

// ClientOptions say where a [Client] reports its calls. Every field is optional.
type ClientOptions struct {
	// DryRun says that no pod will be bound, so that a [Handler] makes none wait for another.
	DryRun bool
	// WrapTransport, if set, sees every request.
	WrapTransport func(http.RoundTripper) http.RoundTripper
	// Logger gets a warning for failed calls. It defaults to [slog.Default].
	Logger *slog.Logger
	// Metrics gets the client's metrics. Clients can share one.
	Metrics prometheus.Registerer
}

// An endpoint is the HTTP client for one extender.
type endpoint struct {
	prefix, name  string // with and without any password
	dryRun        bool
	http          *http.Client
	log           *slog.Logger
	metrics       clientMetrics
	warnings      rate.Sometimes
	nodesUnderWay *semaphore.Weighted
}

func newEndpoint(address url.URL, timeout time.Duration, tlsConfig *tls.Config, options ClientOptions) *endpoint {
	prefix := address.String()
	address.User = nil
	return &endpoint{
		prefix: prefix, name: address.String(), dryRun: options.DryRun,
		http: &http.Client{
			Timeout:       cmp.Or(timeout, defaultTimeout),
			CheckRedirect: refuseDowngrade,
			Transport: transport.Wrappers(options.WrapTransport)(
				utilnet.SetTransportDefaults(&http.Transport{TLSClientConfig: tlsConfig, MaxIdleConnsPerHost: idleConnections})),
		},
		log: cmp.Or(options.Logger, slog.Default()), metrics: newClientMetrics(options.Metrics),
		warnings: rate.Sometimes{Interval: warningInterval}, nodesUnderWay: semaphore.NewWeighted(maxNodesUnderWay),
	}
}

// refuseDowngrade keeps a pod that was sent over HTTPS from being sent again in the clear.
func refuseDowngrade(next *http.Request, earlier []*http.Request) error {
	const maxRedirects = 10 // as without this function
	switch {
	case earlier[0].URL.Scheme == "https" && next.URL.Scheme != "https":
		return errors.New("it redirects from HTTPS to plain HTTP")
	case len(earlier) >= maxRedirects:
		return errors.New("it redirects too often")
	}
	return nil
}

func parsePrefix(prefix string) (url.URL, bool) {
	address, err := url.Parse(strings.TrimRight(prefix, "/"))
	if err != nil {
		return url.URL{}, false
	}
	return *address, address.Host != "" && (address.Scheme == "http" || address.Scheme == "https")
}

func tlsConfigFor(config policy.Extender) (*tls.Config, error) {
	t := cmp.Or(config.TLSConfig, &policy.TLSConfig{})
	hasCert := t.CertFile != "" || len(t.CertData) > 0
	hasKey := t.KeyFile != "" || len(t.KeyData) > 0
	if hasCert != hasKey {
		return nil, errors.New("it has only one of a certificate and its key")
	}
	return transport.TLSConfigFor(&transport.Config{TLS: transport.TLSConfig{
		Insecure: t.Insecure, ServerName: t.ServerName,
		CAFile: t.CAFile, CertFile: t.CertFile, KeyFile: t.KeyFile, CAData: t.CAData, CertData: t.CertData, KeyData: t.KeyData,
	}})
}

// call posts a request to a path, and hands the reply to use. A failure of either is logged and counted.
func call[Request, Reply any](ctx context.Context, e *endpoint, verb, path string, request Request, use func(Reply) error) error {
	began := time.Now()
	var reply Reply
	err := post(ctx, e, path, request, &reply)
	if err == nil {
		err = use(reply)
	}
	result := "answered"
	if err != nil && ctx.Err() == nil {
		e.warnings.Do(func() { e.log.Warn("A call to an extender failed", "extender", e.name, "verb", verb, "err", err) })
	}
	if err != nil {
		result = "failed"
	}
	e.metrics.calls.WithLabelValues(e.name, verb, result).Inc()
	e.metrics.seconds.WithLabelValues(e.name, verb).Observe(time.Since(began).Seconds())
	return err
}

// post uses encoding/json, so that an extender gets from berth just what it gets from kube-scheduler.
func post[Request, Reply any](ctx context.Context, e *endpoint, path string, request Request, reply *Reply) error {
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, e.prefix+"/"+path, bytes.NewReader(body))
	if err != nil {
		return fmt.Errorf("the verb %q does not make a URL", path)
	}
	r.Header.Set("Content-Type", "application/json")
	if e.dryRun {
		r.Header.Set(dryRunHeader, "true")
	}
	response, err := e.http.Do(r)
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return fmt.Errorf("%s: %w; set tlsConfig.caFile or caData to its authority, "+
			"and tlsConfig.serverName to its name if that differs, or set tlsConfig.insecure to do without the check", path, errors.Unwrap(err))
	}
	if err != nil {
		// The outer error quotes the URL's user, and this one can end up in a pod's status.
		return fmt.Errorf("%s: %w", path, errors.Unwrap(err))
	}
	defer func() { _ = response.Body.Close() }() // the reply is complete, or of no use
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: the reply has status %d", path, response.StatusCode)
	}
	body, err = io.ReadAll(io.LimitReader(response.Body, MaxBodySize))
	if err == nil {
		err = json.Unmarshal(body, reply)
	}
	if err != nil {
		return fmt.Errorf("%s: cannot read the reply: %w", path, err)
	}
	return nil
}
