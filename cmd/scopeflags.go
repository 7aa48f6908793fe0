package cmd

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/berth-scheduler/berth/internal/input/subject"
)

// scopeFlags are -l and -A, and kubectl's flags for -n.
type scopeFlags struct {
	kube          *genericclioptions.ConfigFlags
	selector      string
	allNamespaces bool
}

func (f *scopeFlags) addTo(c *cobra.Command) {
	c.Flags().StringVarP(&f.selector, "selector", "l", "", "take only what has these labels")
	c.Flags().BoolVarP(&f.allNamespaces, "all-namespaces", "A", false, "take every namespace, whatever -n says")
}

func (f *scopeFlags) scope() (subject.Scope, error) {
	selector, err := labels.Parse(f.selector)
	if err != nil {
		return subject.Scope{}, usageError("-l takes a label selector, such as app=web: " + err.Error())
	}
	home := cmp.Or(*f.kube.Namespace, metav1.NamespaceDefault)
	return subject.Scope{Namespace: *f.kube.Namespace, Home: home, All: f.allNamespaces, Selector: selector}, nil
}

// refuseWidening is for commands that remove pods. It refuses flags that would cover more by accident, such as an unset shell variable.
func (f *scopeFlags) refuseWidening(c *cobra.Command) error {
	namespace := *f.kube.Namespace
	switch {
	case c.Flags().Changed("namespace") && namespace == "", c.Flags().Changed("selector") && strings.TrimSpace(f.selector) == "":
		return usageError("an empty -n or -l would cover every pod; leave it out if you mean that")
	case f.allNamespaces && namespace != "":
		return usageError("-A would cover more than the namespace " + namespace + "; give only one of -A and -n")
	}
	return nil
}
