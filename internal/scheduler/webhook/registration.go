package webhook

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"github.com/berth-scheduler/berth/internal/kube/metrics"
)

const (
	// leaderLabel is what the chart's Service for the webhook selects by. Its value is the Service's name.
	leaderLabel = "berth-leader"

	// reachLimit is how long the API server gets to reach the webhook, after which berth schedules regardless.
	reachLimit = 10 * time.Second
	// checkInterval is how often the leader makes sure that it is still reached.
	checkInterval = 30 * time.Second
	// minCheckInterval limits the rate of writes if something else keeps overwriting the configuration.
	minCheckInterval = time.Second

	// probeAnswer is the reason for which a probe is refused.
	probeAnswer = "the probe has reached berth"
)

// A Registration points a ValidatingWebhookConfiguration at this replica while it leads.
// The leader makes its own certificate and has the API server trust that alone, so
// there is no Secret to keep or renew, and no other replica can answer in its place.
type Registration struct {
	Client        kubernetes.Interface
	Configuration string
	Handler       *Handler
	// Pod is the replica's own, which gets a label for the Service. Without a name there is none.
	Pod     types.NamespacedName
	Log     *slog.Logger
	Metrics prometheus.Registerer

	identity atomic.Pointer[identity]
}

// TLSConfig serves no certificate before the replica has led.
func (r *Registration) TLSConfig() *tls.Config {
	return &tls.Config{NextProtos: []string{"h2", "http/1.1"}, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		if id := r.identity.Load(); id != nil {
			return &id.certificate, nil
		}
		return nil, errors.New("this replica does not lead")
	}}
}

// StandBy takes off the label that an earlier process in the same pod may have left.
func (r *Registration) StandBy(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, reachLimit)
	defer cancel()
	if err := r.label(ctx, r.Pod.Name, nil); err != nil && ctx.Err() == nil {
		r.Log.Warn("Could not take this replica out of the webhook's Service", "err", err)
	}
}

// Lead returns once the API server is calling this replica, or has had reachLimit to do
// so. It keeps the registration in force until stop is called.
func (r *Registration) Lead(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	reached := metrics.Register(r.Metrics, prometheus.NewGauge(prometheus.GaugeOpts{
		Name: "berth_webhook_reachable",
		Help: "1 while the API server shows other schedulers' Bindings to the leader, and otherwise 0. Only the leader has it.",
	}))
	check := func() {
		if r.identity.Load() != nil && r.isReached(ctx) {
			reached.Set(1)
			return
		}
		reached.Set(0)
		if err := r.establish(ctx); err == nil {
			reached.Set(1)
		} else if ctx.Err() == nil {
			r.Log.Warn("The API server does not reach the webhook, so another scheduler can overfill a node together with berth",
				"configuration", r.Configuration, "err", err)
		}
	}
	check()
	var checking sync.WaitGroup
	checking.Go(func() {
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			if r.awaitOverwrite(ctx) {
				_ = r.register(ctx) // at once, since a probe might still get through by the old configuration. check reports any failure
			}
			check()
		}, minCheckInterval)
	})
	select { // let the Bindings that were admitted before the webhook was reached be stored
	case <-time.After(timeout):
	case <-ctx.Done():
	}
	return func() {
		cancel()
		checking.Wait()
	}
}

// awaitOverwrite reports whether the configuration loses the replica's certificate within checkInterval, as when kubectl replaces it.
func (r *Registration) awaitOverwrite(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, checkInterval)
	defer cancel()
	id := r.identity.Load()
	client := r.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	changes, err := client.Watch(ctx, metav1.SingleObject(metav1.ObjectMeta{Name: r.Configuration}))
	if err != nil {
		<-ctx.Done()
		return false
	}
	defer changes.Stop()
	isOthers := func(w admissionregistrationv1.ValidatingWebhook) bool {
		return id == nil || !bytes.Equal(w.ClientConfig.CABundle, id.pem)
	}
	for change := range changes.ResultChan() {
		configuration, ok := change.Object.(*admissionregistrationv1.ValidatingWebhookConfiguration)
		if ok && slices.ContainsFunc(configuration.Webhooks, isOthers) {
			return true
		}
	}
	return false
}

// establish registers the replica, and waits for it to be reached.
func (r *Registration) establish(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, reachLimit)
	defer cancel()
	if err := r.register(ctx); err != nil {
		return err
	}
	isReached := func(ctx context.Context) (bool, error) { return r.isReached(ctx), nil }
	if err := wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, isReached); err != nil {
		host := r.identity.Load().host
		return fmt.Errorf("no call came within %v; check that the API server can connect to the webhook's port at %s", reachLimit, host)
	}
	return nil
}

// isReached sends a probe, which is a dry run of a Binding for a pod that does not exist.
func (r *Registration) isReached(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, reachLimit)
	defer cancel()
	probe := &v1.Binding{ObjectMeta: metav1.ObjectMeta{Name: r.Handler.probe}, Target: v1.ObjectReference{Kind: "Node", Name: r.Handler.probe}}
	err := r.Client.CoreV1().Pods(metav1.NamespacePublic).Bind(ctx, probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return err != nil && strings.Contains(err.Error(), probeAnswer)
}

func (r *Registration) register(ctx context.Context) error {
	client := r.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	configuration, err := client.Get(ctx, r.Configuration, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if len(configuration.Webhooks) == 0 {
		return errors.New("the configuration has no webhooks")
	}
	id, err := r.identityFor(hostOf(configuration.Webhooks[0].ClientConfig))
	if err != nil {
		return fmt.Errorf("cannot make a certificate: %w", err)
	}
	type operation struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value string `json:"value"`
	}
	var patch []operation
	for i, webhook := range configuration.Webhooks {
		set := func(field, value string) {
			patch = append(patch, operation{"add", fmt.Sprintf("/webhooks/%d/clientConfig/%s", i, field), value})
		}
		set("caBundle", base64.StdEncoding.EncodeToString(id.pem))
		if webhook.ClientConfig.Service != nil {
			set("service/path", r.Handler.path)
		} else {
			set("url", "https://"+urlOf(webhook.ClientConfig).Host+r.Handler.path)
		}
	}
	body, _ := json.Marshal(patch) // strings always encode
	if _, err := client.Patch(ctx, r.Configuration, types.JSONPatchType, body, metav1.PatchOptions{}); err != nil {
		return err
	}
	if service := configuration.Webhooks[0].ClientConfig.Service; service != nil && r.Pod.Name != "" {
		return r.takeOver(ctx, service.Name)
	}
	return nil
}

// takeOver makes the replica's pod the only one that the Service selects. A leader whose node has died cannot take its own label off.
func (r *Registration) takeOver(ctx context.Context, service string) error {
	labelled, err := r.Client.CoreV1().Pods(r.Pod.Namespace).List(ctx, metav1.ListOptions{LabelSelector: leaderLabel + "=" + service})
	if err != nil {
		return err
	}
	for _, pod := range labelled.Items {
		if pod.Name == r.Pod.Name {
			continue
		}
		if err := r.label(ctx, pod.Name, nil); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return r.label(ctx, r.Pod.Name, &service)
}

// hostOf returns the name that the API server expects in the certificate.
func hostOf(config admissionregistrationv1.WebhookClientConfig) string {
	if s := config.Service; s != nil {
		return s.Name + "." + s.Namespace + ".svc"
	}
	return urlOf(config).Hostname()
}

func urlOf(config admissionregistrationv1.WebhookClientConfig) *url.URL {
	address, _ := url.Parse(*config.URL) // the server has checked it
	return address
}

func (r *Registration) identityFor(host string) (*identity, error) {
	if id := r.identity.Load(); id != nil && id.host == host {
		return id, nil
	}
	id, err := newIdentity(host)
	if err == nil {
		r.identity.Store(id)
	}
	return id, err
}

// label sets the leader's label on a replica's pod or, with nil, removes it.
func (r *Registration) label(ctx context.Context, pod string, value *string) error {
	if pod == "" {
		return nil
	}
	text, _ := json.Marshal(value) // strings always encode
	patch := fmt.Appendf(nil, `{"metadata": {"labels": {%q: %s}}}`, leaderLabel, text)
	_, err := r.Client.CoreV1().Pods(r.Pod.Namespace).Patch(ctx, pod, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}
