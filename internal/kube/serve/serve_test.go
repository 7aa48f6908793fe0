package serve_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth-scheduler/berth/internal/kube/serve"
	"github.com/berth-scheduler/berth/internal/testing/fixture"
)

var quiet = slog.New(slog.DiscardHandler)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t *testing.T, listener net.Listener, handler http.Handler) {
	stopped := make(chan error)
	go func() { stopped <- serve.Until(t.Context(), listener, handler, quiet) }()
	t.Cleanup(func() { check(t, <-stopped) })
}

// pipes is a listener that works on a synctest bubble's clock.
type pipes chan net.Conn

func (p pipes) Accept() (net.Conn, error) {
	if conn, ok := <-p; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}
func (p pipes) Close() error {
	close(p)
	return nil
}

func (p pipes) Addr() net.Addr { return &net.TCPAddr{} }

func TestSlowClientsAreCutOff(t *testing.T) {
	const headers = "POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 2\r\n\r\n"
	for sent, want := range map[string]time.Duration{
		"POST / HTTP/1.1\r\n": 5 * time.Second,
		headers + "{":         30 * time.Second,
		headers + "{}":        2 * time.Minute,
	} {
		synctest.Test(t, func(t *testing.T) {
			listener := make(pipes)
			began := time.Now()
			start(t, listener, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.ReadAll(r.Body) }))
			client, server := net.Pipe()
			listener <- server
			_, err := io.WriteString(client, sent)
			check(t, err)
			_, err = io.ReadAll(client)
			got := time.Since(began)
			if err != nil || got != want {
				t.Errorf("after %q the connection lasted %v (%v), want %v", sent, got, err, want)
			}
		})
	}
}

// visit returns the name in the server's certificate and the reply's status, or "refused".
func visit(ctx context.Context, url, trusted, cert, key string) string {
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM([]byte(trusted))
	pair, err := tls.X509KeyPair([]byte(cert), []byte(key))
	if err == nil {
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
	}
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	response, err := (&http.Transport{TLSClientConfig: config, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return "refused"
	}
	_ = response.Body.Close()
	return fmt.Sprint(response.TLS.PeerCertificates[0].Subject.CommonName, " ", response.StatusCode)
}

func TestNewConnectionsGetRenewedCertificates(t *testing.T) {
	dir := t.TempDir()
	files := serve.Credentials{
		CertFile:     filepath.Join(dir, "cert"),
		KeyFile:      filepath.Join(dir, "key"),
		ClientCAFile: filepath.Join(dir, "ca"),
	}
	write := func(path, text string) { check(t, os.WriteFile(path, []byte(text), 0o600)) }
	oldCert, oldKey := fixture.Certificate("old")
	newCert, newKey := fixture.Certificate("new")
	annCert, annKey := fixture.Certificate("first client")
	bobCert, bobKey := fixture.Certificate("second client")

	_, err := files.TLSConfig(quiet)
	if err == nil || !strings.Contains(err.Error(), "cannot read a certificate or key: open "+files.CertFile) {
		t.Errorf("error = %v, want one that names the missing file", err)
	}
	write(files.CertFile, oldCert)
	write(files.KeyFile, oldKey)
	write(files.ClientCAFile, "not PEM")
	_, err = files.TLSConfig(quiet)
	if err == nil || !strings.Contains(err.Error(), files.ClientCAFile) {
		t.Errorf("error = %v, want one that names the bad file", err)
	}
	write(files.ClientCAFile, annCert)
	config, err := files.TLSConfig(quiet)
	check(t, err)
	listener, err := tls.Listen("tcp", "127.0.0.1:0", config)
	check(t, err)
	routes := serve.Health{Ready: func() error { return nil }, Metrics: serve.NewMetrics()}.Routes()
	routes.Handle("/", serve.Authenticated(http.NotFoundHandler()))
	start(t, listener, routes)

	want := func(path, cert, key, want string) {
		t.Helper()
		got := visit(t.Context(), "https://"+listener.Addr().String()+path, oldCert+newCert, cert, key)
		if got != want {
			t.Errorf("%s: got %q, want %q", path, got, want)
		}
	}
	want("/readyz", "", "", "old 200")
	want("/verb", "", "", "old 401")
	want("/verb", annCert, annKey, "old 404")
	want("/verb", bobCert, bobKey, "refused")

	write(files.CertFile, newCert)
	want("/verb", annCert, annKey, "old 404") // while the key is still the old one
	write(files.KeyFile, newKey)
	write(files.ClientCAFile, bobCert)
	want("/verb", annCert, annKey, "refused")
	want("/verb", bobCert, bobKey, "new 404")

	write(files.ClientCAFile, "not PEM")
	check(t, os.Remove(files.KeyFile))
	want("/verb", annCert, annKey, "refused")
	want("/verb", bobCert, bobKey, "new 404")
}
