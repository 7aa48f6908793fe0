package report

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/internal/planner/audit"
	"github.com/berth-scheduler/berth/internal/planner/policytest"
)

// PolicyTests are the results of a run of test cases.
type PolicyTests struct {
	Passed int                 `json:"passed"`
	Failed int                 `json:"failed"`
	Cases  []policytest.Result `json:"cases"`
	// Unexercised are the rules that no case exercised, by the path of their Policy.
	Unexercised map[string][]string `json:"unexercised"`
}

// Add counts the results of one file.
func (p *PolicyTests) Add(results []policytest.Result) {
	for _, result := range results {
		if result.Failures == nil {
			p.Passed++
		} else {
			p.Failed++
		}
	}
	p.Cases = append(p.Cases, results...)
}

// Write prints a line for each case, and the explanation of each that failed.
func (p *PolicyTests) Write(w io.Writer, format Format) error {
	if format.IsData() {
		return writeData(w, format, p)
	}
	t := newTerminal(w)
	for _, c := range p.Cases {
		if c.Failures == nil {
			t.row(fmt.Sprintf("ok     %s: %s", c.File, c.Name))
			continue
		}
		t.row(fmt.Sprintf("FAIL   %s: %s", c.File, c.Name))
		for _, failure := range c.Failures {
			t.row("       " + failure)
		}
		t.row()
		(*explanation)(c.Explanation).write(t, format == Wide)
		t.row()
	}
	for _, path := range slices.Sorted(maps.Keys(p.Unexercised)) {
		t.row(fmt.Sprintf("No case exercised these rules of %s: %s", path, strings.Join(p.Unexercised[path], ", ")))
	}
	t.row(fmt.Sprintf("%s passed, and %d failed.", count(p.Passed, "case"), p.Failed))
	return t.Flush()
}

// WriteAudit prints what a Policy makes of the running pods.
func WriteAudit(w io.Writer, format Format, result *audit.Result) error {
	if format.IsData() {
		return writeData(w, format, result)
	}
	rules := newTable("", "RULE", "MODE", "PODS THAT BREAK IT", "SUCH AS")
	violations := newTable("", "POD", "NODE", "RULE", "REASON", "DETAIL")
	breaking := map[string]bool{}
	for _, rule := range result.Rules {
		mode := "enforce"
		if rule.Audit {
			mode = "audit"
		}
		rules.add(rule.Name, mode, len(rule.Violations), listSome(each(rule.Violations, func(v audit.Violation) string { return v.Pod })))
		for _, v := range rule.Violations {
			breaking[v.Pod] = true
			if format == Wide {
				violations.add(v.Pod, v.Node, rule.Name, v.Reason, v.Detail)
			}
		}
	}
	nowhere := newTable("", "PODS WITH NO PLACE", "SUCH AS", "MESSAGE")
	for _, alike := range groupBy(result.Nowhere, func(s audit.Stranded) string { return s.Message }) {
		nowhere.add(len(alike), listSome(each(alike, func(s audit.Stranded) string { return s.Pod })), alike[0].Message)
	}
	errs := newTable("", "RULE", "ERROR", "FIRST MET FOR")
	for _, e := range result.Errors {
		errs.add(cmp.Or(e.Rule, "-"), e.Error, e.Pod)
	}
	summary := fmt.Sprintf("The Policy loads. Of %s, %d break a rule where they are, and %d could be placed nowhere. Its rules met %s.",
		count(result.Pods, "running pod"), len(breaking), len(result.Nowhere), count(len(result.Errors), "error"))
	if len(result.Gaps) > 0 {
		summary += " The input is incomplete, so a scheduler may judge otherwise: see the warnings."
	}
	return writeTables(w, []*table{rules, violations, nowhere, errs}, format == Wide, summary)
}
