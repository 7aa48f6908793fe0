// Package health serves /healthz and /readyz. Start at [Listen].
package health

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"
)

// A Server has an open port.
type Server struct {
	listener net.Listener
	http     *http.Server
}

// Listen opens the address. /readyz answers 503, with the error's text, while ready returns one.
func Listen(ctx context.Context, address string, ready func() error) (*Server, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("cannot serve health checks: %w", err)
	}
	mux := http.NewServeMux()
	mux.Handle("GET /healthz", check(func() error { return nil }))
	mux.Handle("GET /readyz", check(ready))
	return &Server{listener, &http.Server{Handler: mux, ReadTimeout: 10 * time.Second, WriteTimeout: 10 * time.Second}}, nil
}

// Addr returns the address, with the port that was chosen if none was given.
func (s *Server) Addr() string { return s.listener.Addr().String() }

// Serve answers until ctx ends.
func (s *Server) Serve(ctx context.Context) error {
	defer context.AfterFunc(ctx, func() { _ = s.http.Close() })()
	if err := s.http.Serve(s.listener); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("cannot serve health checks: %w", err)
	}
	return nil
}

type check func() error

func (c check) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	if err := c(); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	_, _ = io.WriteString(w, "ok\n") // a client that has gone needs no answer
}
