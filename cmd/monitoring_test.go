package cmd_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	. "github.com/berth-scheduler/berth/internal/testing/fixture"
	"github.com/berth-scheduler/berth/internal/testing/testcluster"
)

// alertRules returns the chart's alerts for a mode, as a rule file.
func alertRules(t *testing.T, mode string) string {
	t.Helper()
	text, err := render(t, "--set alerts.enabled=true,serviceMonitor.enabled=true,policy=x,mode="+mode+" -s templates/alerts.yaml")
	var rule struct{ Spec json.RawMessage }
	if err != nil || yaml.Unmarshal([]byte(text), &rule) != nil {
		t.Fatal(text)
	}
	return string(Must(yaml.JSONToYAML(rule.Spec)))
}

func dashboardQueries(t *testing.T) (queries []string) {
	t.Helper()
	text, err := render(t, "--set dashboard.enabled=true -s templates/dashboard.yaml")
	var configMap struct{ Data map[string]string }
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	if err != nil || yaml.Unmarshal([]byte(text), &configMap) != nil ||
		json.Unmarshal([]byte(configMap.Data["berth.json"]), &dashboard) != nil {
		t.Fatal(text)
	}
	for _, panel := range dashboard.Panels {
		queries = append(queries, strings.ReplaceAll(panel.Targets[0].Expr, "$__rate_interval", "5m"))
	}
	return queries
}

func TestAlertsFireWhenTheyShouldAndQueriesParse(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	dashboard := []byte("groups:\n- name: dashboard\n  rules:\n")
	for i, query := range dashboardQueries(t) {
		dashboard = fmt.Appendf(dashboard, "  - {record: panel%d, expr: %q}\n", i, query)
	}
	files := map[string]string{"dashboard.yaml": string(dashboard)}
	for _, mode := range []string{"scheduler", "extender"} {
		files[mode+".yaml"] = alertRules(t, mode)
		files[mode+"-test.yaml"] = string(Must(os.ReadFile("testdata/alerts/" + mode + ".yaml")))
		for _, match := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(files[mode+".yaml"], -1) {
			if !strings.Contains(files["scheduler-test.yaml"]+files[mode+"-test.yaml"], match[1]) {
				t.Errorf("%s has no test", match[1])
			}
		}
	}
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, args := range []string{"check rules dashboard.yaml", "test rules scheduler-test.yaml extender-test.yaml"} {
		command := testcluster.Promtool(t, strings.Fields(args)...)
		command.Dir = folder
		if out, err := command.CombinedOutput(); err != nil {
			t.Errorf("promtool %s: %v\n%s", args, err, out)
		}
	}
}

// queriesAreServed checks each metric that a query names, and the labels that it selects or groups by.
func queriesAreServed(t *testing.T, served string) {
	// Only a scheduler with the webhook has this, which the tests of that check.
	served += "\nberth_webhook_reachable 1\n"
	selector := regexp.MustCompile(`(?:by \(([^)]*)\) \((?:rate\()?)?((?:berth|scheduler)_\w+)\{([^}]*)\}`)
	text := strings.Join(append(dashboardQueries(t), alertRules(t, "scheduler"), alertRules(t, "extender")), " ")
	matches := selector.FindAllStringSubmatch(strings.Join(strings.Fields(text), " "), -1)
	if len(matches) < 20 {
		t.Errorf("found only %d queries", len(matches))
	}
	for _, match := range matches {
		series := regexp.MustCompile(`(?m)^` + match[2] + `[{ ].*`).FindString(served)
		if series == "" {
			t.Errorf("berth does not serve %s", match[2])
		}
		for term := range strings.SplitSeq(match[1]+","+match[3], ",") {
			label := regexp.MustCompile(`\w*`).FindString(strings.TrimSpace(term))
			if label != "" && label != "job" && label != "namespace" && !strings.Contains(series, label+"=") {
				t.Errorf("%s has no label %s", match[2], label)
			}
		}
	}
}
