package cmd

import (
	"errors"
	"net/url"
	"os"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/berth-scheduler/berth/factory"
	"github.com/berth-scheduler/berth/internal/cli/report"
	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/input/subject"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/planner/diagnose"
)

func newExplain(rules *factory.Registry, kube *genericclioptions.ConfigFlags) *cobra.Command {
	flags := newInputFlags(rules, kube, true)
	c := &cobra.Command{
		Use:   "explain [POD... | TYPE/NAME... | TYPE [NAME...]]",
		Short: "Show why a pod is Pending, and what would let it fit",
		Long: `Explain shows every rule that refuses each node, and the smallest changes that
were tried and work. For a pod that fits or is running, it shows the ranking.
With no arguments it judges each unfinished pod that has no node, whatever its
schedulerName, as if the others were absent. It only reads.`,
		Example: `  berth explain
  berth explain deploy/web -n shop
  berth explain ds/agent -n kube-system
  berth explain -l app=web -f cluster.json -o html > why.html`,
		RunE: func(c *cobra.Command, args []string) error {
			refs, err := subject.Parse(args)
			if err != nil {
				return usageError(err.Error())
			}
			if refs == nil && flags.selector != "" {
				refs = []subject.Ref{{Kind: kinds.Pod}}
			}
			return flags.withInput(c, func(in *input) error { return explain(in, refs) })
		},
	}
	flags.addTo(c)
	return c
}

func explain(in *input, refs []subject.Ref) error {
	// Nearly all of the heap is the cluster, which stays in use, so letting the heap double would only waste memory.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(35)
	}
	keep := in.scope.Keep(refs)
	if len(in.apply) > 0 {
		keep = keepAll
	}
	if err := in.read(keep); err != nil {
		return err
	}
	if err := in.planner(in.loaded).Overlay(in.inv, in.applied); err != nil {
		return err
	}
	chosen, err := diagnose.Select(in.inv, in.scope, refs)
	if err != nil {
		return err
	}
	if refs == nil && chosen.Cases == nil {
		note(in.c.ErrOrStderr(), "", "No pod is waiting for a node.")
	} else if chosen.Cases == nil && chosen.DaemonSets == nil {
		note(in.c.ErrOrStderr(), "", "Nothing matches.")
	}
	if refs == nil {
		for _, sentence := range diagnose.Refused(in.inv, in.scope) {
			warn(in.c, sentence)
		}
	}

	answer := report.Answer{Origin: in.origin()}
	var faults []error
	for _, ds := range chosen.DaemonSets {
		state, err := in.explainer().DaemonSet(in.c.Context(), ds)
		answer.DaemonSets = append(answer.DaemonSets, state)
		faults = append(faults, err)
	}
	answer.Basis = inventory.Basis{Policy: in.loaded.name, Gaps: in.inv.Gaps(chosen.Pods())}
	answer.Pods = in.explanations(in.group(chosen.Cases), &faults)
	err = answer.Write(in.c.OutOrStdout(), in.output.Format)
	warnOfGaps(in.c, answer.Gaps)
	return errors.Join(append(faults, err)...)
}

// origin says which cluster, time and command a page is from.
func (in *input) origin() report.Origin {
	return report.Origin{Cluster: in.clusterName(), Time: in.now, Command: commandLine(in.c)}
}

func (in *input) clusterName() string {
	if in.source == nil {
		return "read from " + strings.Join(in.files, ", ")
	}
	name := *in.kube.Context
	if raw, err := in.kube.ToRawKubeConfigLoader().RawConfig(); err == nil && name == "" {
		name = raw.CurrentContext
	}
	server, err := findServer(in.kube)
	if err != nil {
		return name
	}
	address, err := url.Parse(server.Host)
	if err != nil || address.Host == "" {
		return name
	}
	return strings.TrimPrefix(name+" at "+address.Host, " at ")
}

// commandLine leaves out the values that may hold credentials, since pages get passed around.
func commandLine(c *cobra.Command) string {
	words := slices.Concat([]string{c.CommandPath()}, c.Flags().Args())
	c.Flags().Visit(func(flag *pflag.Flag) {
		values := []string{flag.Value.String()}
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		if slices.Contains([]string{"token", "username", "password", "server"}, flag.Name) {
			values = []string{"REDACTED"}
		}
		for _, value := range values {
			words = append(words, "--"+flag.Name+"="+value)
		}
	})
	return strings.Join(words, " ")
}

// group merges the cases of equivalent pods, unless the output is JSON or YAML.
func (in *input) group(cases []diagnose.Case) []diagnose.Case {
	if in.output.IsData() {
		return cases
	}
	in.meter.Begin("Grouping pods", 0)
	return in.explainer().Group(in.c.Context(), cases)
}

// explanations explains each case as it is needed.
func (in *input) explanations(cases []diagnose.Case, faults *[]error) func(func(diagnose.Explanation) bool) {
	return func(yield func(diagnose.Explanation) bool) {
		explainer := in.explainer()
		in.meter.Begin("Explaining pods", len(cases))
		for _, c := range cases {
			explanation, err := explainer.Explain(in.c.Context(), c)
			*faults = append(*faults, err)
			if !yield(explanation) {
				return
			}
			in.meter.Step()
		}
	}
}
