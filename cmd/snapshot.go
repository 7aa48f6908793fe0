package cmd

import (
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/berth-scheduler/berth/factory"
	"github.com/berth-scheduler/berth/internal/cli/progress"
	"github.com/berth-scheduler/berth/internal/input/dump"
	"github.com/berth-scheduler/berth/internal/input/redact"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
)

func newSnapshot(rules *factory.Registry, kube *genericclioptions.ConfigFlags) *cobra.Command {
	policy := &policyFlags{rules: rules, kube: kube, readOnly: true, findsInstalled: true}
	c := &cobra.Command{
		Use:   "snapshot [FILE]",
		Short: "Write all that scheduling reads to one file, for -f",
		Long: `Snapshot writes the cluster as JSON, to FILE or else to standard output. A FILE
that ends in .gz is compressed. It has only the fields and annotations that berth
reads, with those that the rules of a given Policy read. It only reads.`,
		Example: "  berth snapshot cluster.json.gz\n  berth snapshot --policy-config-file policy.yaml > cluster.json",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(c *cobra.Command, args []string) error {
			loaded, err := policy.load(c)
			if err != nil {
				return err
			}
			warn(c, strings.Join(loaded.unread, "\n"))
			filter := filterFor(c, loaded)
			meter := startMeter(c)
			defer meter.Stop()
			if len(args) == 0 || args[0] == "-" {
				return snapshot(c, kube, meter, filter, c.OutOrStdout())
			}
			return replaceFile(args[0], func(w io.Writer) error { return snapshot(c, kube, meter, filter, w) })
		},
	}
	policy.addTo(c)
	return c
}

// filterFor returns a filter that also keeps what the custom rules read.
func filterFor(c *cobra.Command, loaded *loadedProfiles) *redact.Filter {
	filter := redact.NewFilter()
	for name, reader := range loaded.customRules {
		if reader == nil || reader.PartsRead().AnyAnnotation {
			warn(c, fmt.Sprintf("berth cannot tell all that the rule %s reads, so answers by it may be incomplete", name))
		}
		if reader != nil {
			filter.Keep(reader.PartsRead())
		}
	}
	return filter
}

func snapshot(c *cobra.Command, kube *genericclioptions.ConfigFlags, meter *progress.Meter, filter *redact.Filter, out io.Writer) error {
	source, _, err := openCluster(kube)
	if err != nil {
		return err
	}
	source.WithMetrics = true
	w := dump.NewWriter(out, filter)
	began := time.Now()
	coverage, err := source.Read(c.Context(), counting(meter, w.Add))
	if err != nil {
		return err
	}
	objects, err := w.Close(coverage, began)
	if err != nil {
		return fmt.Errorf("cannot write the snapshot: %w", err)
	}
	if rights := coverage.Rights(func(kinds.Kind) bool { return true }); rights != nil {
		warn(c, "the snapshot is partial, since listing these across the cluster is forbidden: "+strings.Join(rights, ", "))
	}
	note(c.ErrOrStderr(), "", fmt.Sprintf("Wrote %d objects.", objects))
	return nil
}

// replaceFile writes to a temporary file and renames it, so that a failure leaves any existing file as it was.
func replaceFile(path string, write func(io.Writer) error) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a plain file; name one, or leave it out and redirect the output", path)
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".berth-*")
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	defer func() { _ = os.Remove(file.Name()) }() // it is gone if all went well
	if strings.HasSuffix(path, ".gz") {
		zipped := gzip.NewWriter(file)
		err = errors.Join(write(zipped), zipped.Close())
	} else {
		err = write(file)
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
