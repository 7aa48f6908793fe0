package serve

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
)

// Credentials are the PEM files of an HTTPS server. ClientCAFile is optional.
type Credentials struct {
	CertFile, KeyFile, ClientCAFile string
}

// TLSConfig reads the files now, and again for each new connection. If the key pair or the CA
// cannot be used, as in the middle of a rotation, the last good one stays in use.
func (c Credentials) TLSConfig(log *slog.Logger) (*tls.Config, error) {
	keyPair, err := dynamiccertificates.NewDynamicServingContentFromFiles("serving-cert", c.CertFile, c.KeyFile)
	if err != nil {
		return nil, loadError(err, c.CertFile+" and "+c.KeyFile+" are not a PEM certificate and its key")
	}
	files := []dynamiccertificates.ControllerRunner{keyPair}
	base := &tls.Config{SessionTicketsDisabled: true} // a resumed session would keep the old certificates
	var clientCA dynamiccertificates.CAContentProvider
	if c.ClientCAFile != "" {
		caFile, err := dynamiccertificates.NewDynamicCAContentFromFile("client-ca", c.ClientCAFile)
		if err != nil {
			return nil, loadError(err, c.ClientCAFile+" is not a PEM certificate authority")
		}
		clientCA = caFile
		files = append(files, caFile)
		base.ClientAuth = tls.VerifyClientCertIfGiven // the kubelet's probes have no certificate
	}
	controller := dynamiccertificates.NewDynamicServingCertificateController(base, clientCA, keyPair, nil, nil)
	if err := controller.RunOnce(); err != nil {
		return nil, err
	}

	// The library's own watch (Run) applies a change some time later. RunOnce makes sure that the very next connection gets it.
	var mu sync.Mutex // RunOnce is not safe for concurrent use
	reload := func(ctx context.Context) error {
		mu.Lock()
		defer mu.Unlock()
		var errs []error
		for _, file := range files {
			if err := file.RunOnce(ctx); err != nil {
				errs = append(errs, err)
			}
		}
		errs = append(errs, controller.RunOnce())
		return errors.Join(errs...)
	}
	warnings := rate.Sometimes{Interval: time.Minute}
	return &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		if err := reload(hello.Context()); err != nil {
			warnings.Do(func() { log.Warn("Keeping the last good certificates", "files", c, "err", err) })
		}
		return controller.GetConfigForClient(hello)
	}}, nil
}

// loadError tells a file that cannot be read from one with the wrong content.
func loadError(err error, wrongContent string) error {
	if _, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("cannot read a certificate or key: %w", err)
	}
	return fmt.Errorf("%s: %w", wrongContent, err)
}

// Authenticated answers 401 unless the caller has a certificate signed by the client CA.
func Authenticated(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.TLS == nil || len(r.TLS.VerifiedChains) == 0 {
			const message = "berth: this needs a client certificate; give the scheduler's tlsConfig a certFile and a keyFile"
			http.Error(w, message, http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}
