// Package serve runs berth's HTTP servers. Start at [Until]; [Health] has the
// routes that they all share, and [Credentials] make one speak HTTPS.
package serve

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"
)

// A client that is slower than these is cut off.
const (
	headerTimeout  = 5 * time.Second
	requestTimeout = 30 * time.Second
	replyTimeout   = 90 * time.Second // from the headers on, so it covers waiting and binding too
	idleTimeout    = 2 * time.Minute  // longer than Go's clients keep a connection, so that they close it first
)

// drainTimeout is how long requests in flight get to finish at shutdown.
const drainTimeout = 5 * time.Second

// Until serves until ctx ends, and closes the listener.
func Until(ctx context.Context, listener net.Listener, handler http.Handler, log *slog.Logger) error {
	server := &http.Server{
		// Stop a page in the user's browser from sending requests to a server on localhost.
		Handler:           http.NewCrossOriginProtection().Handler(handler),
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       requestTimeout,
		WriteTimeout:      replyTimeout,
		IdleTimeout:       idleTimeout,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	stopped := make(chan error, 1)
	go func() { stopped <- server.Serve(listener) }()
	select {
	case err := <-stopped:
		return fmt.Errorf("cannot serve on %s: %w", listener.Addr(), err)
	case <-ctx.Done():
	}
	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
	defer cancel()
	err := server.Shutdown(drain)
	if !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return server.Close()
}
