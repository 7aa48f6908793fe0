package main

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"ownrules": main}) }

func TestPolicyNamesTheProgramsOwnRules(t *testing.T) {
	for command, want := range map[string]string{
		"simulate":        "1 node(s) had their fill of pods, 4 Insufficient cpu.",
		"explain -o json": `"FewPods": 200`,
	} {
		args := strings.Fields(command + " -f ../clusters/shop.yaml --policy-config-file policy.json")
		if got, err := exec.CommandContext(t.Context(), "ownrules", args...).Output(); err != nil || !strings.Contains(string(got), want) {
			t.Errorf("%s gives %v, and prints no %q:\n%s", command, err, want, got)
		}
	}
}
