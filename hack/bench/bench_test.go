package main

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/berth-scheduler/berth/cmd"
	"github.com/berth-scheduler/berth/internal/testing/testcluster"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == floorRole {
		main()
		return
	}
	testscript.Main(m, map[string]func(){"berth": func() { cmd.Main(nil) }})
}

func TestATinyRaceFillsItsTable(t *testing.T) {
	testcluster.SkipIfShort(t, "Kubernetes' own programs")
	if os.Getenv(testcluster.Current) == "" {
		testcluster.Lacking(t, "this test needs Kubernetes' own programs: run make test with micromamba on the PATH")
	}
	var out strings.Builder
	args := strings.Fields("-berth berth -rounds 1 -nodes 40 -running 0 -pods 20 -workloads preemption api")
	if err := run(t.Context(), args, &out); err != nil {
		t.Fatal(err)
	}
	if row := regexp.MustCompile("(?m)^\\| `preemption` \\| [1-9]\\d* \\| [1-9]"); !row.MatchString(out.String()) {
		t.Errorf("there is no row with two rates:\n%s", &out)
	}
}
