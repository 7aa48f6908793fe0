package serve

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
	certutil "k8s.io/client-go/util/cert"
)

// Credentials are the PEM files of an HTTPS server. ClientCAFile is optional.
type Credentials struct {
	CertFile, KeyFile, ClientCAFile string
}

// TLSConfig reads the files now, and again for each new connection. While they
// cannot be used, as in the middle of a renewal, the last good ones stand.
func (c Credentials) TLSConfig(log *slog.Logger) (*tls.Config, error) {
	r := &reloader{Credentials: c}
	if _, err := r.config(); err != nil {
		return nil, err
	}
	warnings := rate.Sometimes{Interval: time.Minute}
	return &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		config, err := r.config()
		if err != nil {
			warnings.Do(func() { log.Warn("Keeping the last good certificates", "err", err) })
		}
		return config, nil
	}}, nil
}

type reloader struct {
	Credentials
	mu       sync.Mutex
	contents [][]byte // of the files behind good
	good     *tls.Config
}

// config returns the last good configuration along with any error.
func (r *reloader) config() (*tls.Config, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	contents := make([][]byte, 3)
	for i, path := range []string{r.CertFile, r.KeyFile, r.ClientCAFile} {
		var err error
		if contents[i], err = os.ReadFile(path); err != nil && path != "" {
			return r.good, fmt.Errorf("cannot read a certificate or key: %w", err)
		}
	}
	if slices.EqualFunc(contents, r.contents, bytes.Equal) {
		return r.good, nil
	}

	pair, err := tls.X509KeyPair(contents[0], contents[1])
	if err != nil {
		return r.good, fmt.Errorf("%s and %s are not a PEM certificate and its key: %w", r.CertFile, r.KeyFile, err)
	}
	// A resumed session would go on with the old certificates.
	config := &tls.Config{Certificates: []tls.Certificate{pair}, SessionTicketsDisabled: true}
	if r.ClientCAFile != "" {
		if config.ClientCAs, err = certutil.NewPoolFromBytes(contents[2]); err != nil {
			return r.good, fmt.Errorf("%s is not a PEM certificate authority: %w", r.ClientCAFile, err)
		}
		config.ClientAuth = tls.VerifyClientCertIfGiven // a kubelet's probes have none
	}
	r.contents, r.good = contents, config
	return config, nil
}

// Authenticated lets through only the callers that have shown a certificate of the client CA.
func Authenticated(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.TLS == nil || len(r.TLS.VerifiedChains) == 0 {
			http.Error(w, "berth: this needs a client certificate; give the scheduler's tlsConfig a certFile and a keyFile", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}
