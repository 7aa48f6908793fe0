package cmd

import (
	"context"
	"os"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/berth-scheduler/berth/factory"
	"github.com/berth-scheduler/berth/internal/kube/rights"
	"github.com/berth-scheduler/berth/internal/scheduler/webhook"
)

// webhookFlags set up the admission webhook by which berth shares nodes with other schedulers.
type webhookFlags struct {
	listen, configuration string
}

func (f *webhookFlags) addTo(c *cobra.Command) {
	c.Flags().StringVar(&f.listen, "webhook-listen", "",
		"`address` of a webhook that keeps other schedulers from taking room that berth has promised, such as :10250")
	c.Flags().StringVar(&f.configuration, "webhook-configuration", "",
		"`name` of the ValidatingWebhookConfiguration that calls it; the leader sets its caBundle and path")
	c.MarkFlagsRequiredTogether("webhook-listen", "webhook-configuration")
}

// podBehindService returns the pod that the process runs in, if it has been told of one.
func podBehindService() types.NamespacedName {
	pod := types.NamespacedName{Namespace: os.Getenv("POD_NAMESPACE"), Name: os.Getenv("POD_NAME")}
	if pod.Namespace == "" || pod.Name == "" {
		return types.NamespacedName{}
	}
	return pod
}

func (f *webhookFlags) needs() []rights.Need {
	if f.listen == "" {
		return nil
	}
	return rights.ToRegister(f.configuration, podBehindService().Namespace)
}

// serve returns the webhook's port, and an elector that wraps the given one. On becoming the leader, it
// registers the webhook with the API server before it schedules. If elect is nil, the replica always leads.
func (f *webhookFlags) serve(d daemon, client kubernetes.Interface, s *factory.Scheduler, elect factory.Elector) (factory.Elector, port) {
	registration := &webhook.Registration{
		Client: client, Configuration: f.configuration, Handler: webhook.NewHandler(d.log, d.metrics, s),
		Pod: podBehindService(), Log: d.log, Metrics: d.metrics,
	}
	if elect == nil {
		elect = leadAlone
	}
	registered := func(ctx context.Context, lead func(context.Context) bool) error {
		registration.StandBy(ctx)
		return elect(ctx, func(term context.Context) bool {
			wanted, cancel := context.WithCancel(term)
			defer cancel()
			defer context.AfterFunc(ctx, cancel)()
			defer registration.Lead(wanted)()
			return lead(term)
		})
	}
	return registered, port{what: "the webhook", address: f.listen, handler: registration.Handler, tls: registration.TLSConfig()}
}

func leadAlone(ctx context.Context, lead func(context.Context) bool) error {
	lead(context.WithoutCancel(ctx))
	return nil
}
