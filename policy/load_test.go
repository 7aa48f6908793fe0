package policy_test

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/berth-scheduler/berth/policy"
)

const (
	inJSON = "{\n\"predicates\": [{\"name\": \"HostName\"}]\n}"
	inYAML = "predicates:\n- name: HostName\n"
)

func configMap(key, value string) string {
	return "kind: ConfigMap\ndata:\n  " + key + ": |\n    " + strings.ReplaceAll(value, "\n", "\n    ") + "\n"
}

func TestFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(inYAML)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"byte order mark":          "\ufeff" + inJSON,
		"UTF-16":                   utf16,
		"CRLF":                     strings.ReplaceAll(inJSON, "\n", "\r\n"),
		"CR, after a comment":      strings.ReplaceAll("// ours\n"+inJSON, "\n", "\r"),
		"comments":                 "# ours\n/* it's [ \" */" + inJSON + " // the end",
		"trailing commas":          `{"predicates": [{"name": "HostName",},],}`,
		"key case":                 `{"Predicates": [{"NAME": "HostName"}]}`,
		"a schema for editors":     `{"$schema": "http://x/#y", "predicates": [{"name": "HostName"}]}`,
		"YAML":                     "# ours\n---\n" + inYAML + "---\n",
		"JSON as a YAML document":  "---\n" + inJSON,
		"anchors and merges":       "$schema: &base {name: HostName}\npredicates:\n- <<: [*base, {name: Other}]\n",
		"a ConfigMap":              configMap("policy.cfg", inJSON) + "  other.yaml: 'kind: Policy'\n",
		"a ConfigMap's one Policy": configMap("rules", inYAML) + "  notes: 'a: b: c'\n  config.yaml: 'kind: KubeSchedulerConfiguration'\n",
		"a manifest": "kind: ServiceAccount\n---\n" + configMap("policy.cfg", inJSON) +
			"---\nkind: Deployment\nimage: '{{ .Image }}'\n",
		"a manifest with other policies": "kind: Policy\napiVersion: kyverno.io/v1\n---\n" + configMap("policy.csv", "a: b: c") + "---\n" +
			configMap("policy.cfg", inJSON),
		"after a stray document": "replicas: 1\n---\n" + inYAML,
		"a List in JSON":         fmt.Sprintf(`{"kind": "List", "items": [{"kind": "ConfigMap", "data": {"policy.cfg": %q}}]}`, inYAML),
	} {
		t.Run(name, func(t *testing.T) {
			wantPolicy(t, text, &policy.Policy{Predicates: []policy.Predicate{{Name: "HostName"}}})
			if p, _ := read(text); p.Warnings() != nil {
				t.Errorf("warnings: %v", p.Warnings())
			}
		})
	}
}

func TestYAMLGivesWhatJSONDoes(t *testing.T) {
	text, err := yaml.JSONToYAML([]byte(everything))
	want, _ := read(everything)
	if err != nil {
		t.Fatal(err)
	}
	wantPolicy(t, string(text), want)
}

func TestBareYAMLIsTakenForWhatItsKeyNeeds(t *testing.T) {
	const text = "alwaysCheckAllPredicates: yes\npriorities:\n- {name: no, weight: 0x10, argument: {cel: {expression: 1.50}}}"
	wantPolicy(t, text, &policy.Policy{
		AlwaysCheckAllPredicates: true,
		Priorities:               []policy.Priority{{Name: "no", Weight: 16, Argument: &policy.Argument{CEL: &policy.CEL{Expression: "1.50"}}}},
	})
}

func TestDoubtfulPartsLoadWithAWarning(t *testing.T) {
	relaxed := &policy.Policy{Predicates: []policy.Predicate{
		{RelaxAfter: &metav1.Duration{Duration: time.Minute}, Argument: &policy.Argument{CEL: &policy.CEL{}}},
	}}
	for name, tc := range map[string]struct {
		text, warning string
		want          *policy.Policy
	}{
		"a misspelt key": {
			`{"predicats": []}`,
			`line 1, column 2: the key "predicats" is unknown, so this is ignored; did you mean "predicates"?`,
			&policy.Policy{},
		},
		"a stray key": {"zzz: 1", `line 1, column 1: the key "zzz" is unknown, so this is ignored; remove it`, &policy.Policy{}},
		"a repeated key": {
			"extends: A\nExtends: B",
			`line 1, column 1: the key "extends" is repeated on line 2, so this is ignored; keep only one`,
			&policy.Policy{Extends: "B"},
		},
		"a second document": {"extends: A\n---\nextends: B",
			"line 3, column 1: only the first document is read, so this one is ignored; move its entries into the first",
			&policy.Policy{Extends: "A"}},
		"a lone extender": {`{"extender": {"url": "http://a", "filterVerb": "f"}}`,
			`line 1, column 2: kube-scheduler never called a lone "extender", but berth does; list it under "extenders", or remove it`,
			&policy.Policy{Extenders: []policy.Extender{{URLPrefix: "http://a", FilterVerb: "f"}}}},
		"enableHttps without HTTPS": {`{"extenders": [{"urlPrefix": "http://a", "enableHttps": true}]}`,
			`line 1, column 30: extenders[0].urlPrefix: pods are sent to an http:// address unencrypted, in spite of enableHttps; ` +
				`write https://, or remove enableHttps`,
			&policy.Policy{Extenders: []policy.Extender{{URLPrefix: "http://a", EnableHTTPS: true}}}},
		"a note in an argument": {"predicates: [{argument: {note: x, serviceAffinity: {}}}]",
			`line 1, column 26: predicates[0].argument: the argument is another kind of rule, so the key "note" is ignored; ` +
				`remove it, or give it an entry of its own`,
			&policy.Policy{Predicates: []policy.Predicate{{Argument: &policy.Argument{ServiceAffinity: &policy.ServiceAffinity{}}}}}},
		"relaxAfter in the rule": {"predicates: [{argument: {cel: {relaxAfter: 1m}}}]",
			"line 1, column 32: predicates[0].argument.cel: relaxAfter is taken to be the predicate's; move it beside the name", relaxed},
		"relaxAfter in the argument": {"predicates: [{argument: {relaxAfter: 1m, cel: {}}}]",
			"line 1, column 26: predicates[0].argument: relaxAfter is taken to be the predicate's; move it beside the name", relaxed},
	} {
		t.Run(name, func(t *testing.T) {
			wantPolicy(t, tc.text, tc.want)
			if p, _ := read(tc.text); p.Warnings().Error() != "p.json, "+tc.warning {
				t.Errorf("warnings:\n%s\nwant:\np.json, %s", p.Warnings(), tc.warning)
			}
		})
	}
}

func aliasBomb() string {
	var text strings.Builder
	text.WriteString("a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n")
	for i := range 20 {
		fmt.Fprintf(&text, "a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 10))
	}
	return text.String()
}

func TestTextThatIsNoPolicyGetsOneFault(t *testing.T) {
	const template, wrongFile = "this looks like a template, so render it first", "; check that this is the right file"
	for name, tc := range map[string]struct{ text, want string }{
		"missing comma": {
			"{\n\"kind\": \"Policy\"\n\"predicates\": []}",
			`p.json, line 3, column 1: invalid character '"' after object value (expecting ',' or '}'); correct the JSON`,
		},
		"cut off":      {`{"predicates": [`, "unexpected EOF; correct the JSON"},
		"Latin-1":      {"{\"extends\": \"\xe9\"}", "line 1, column 13: this text is not UTF-8; save the file as UTF-8"},
		"Latin-1 YAML": {"extends: \xe9 x", "; save the file as UTF-8 text"},
		"tab": {
			"predicates:\n\t- name: A",
			"p.json, line 2, column 1: found character that cannot start any token; indent with spaces, not tabs",
		},
		"Markdown fence": {
			"```yaml\npredicates: []\n```",
			"p.json, line 1, column 1: found character that cannot start any token; remove the Markdown fence",
		},
		"no-break space": {
			"kind: Policy\nextends:\u00a0a: b: c",
			"p.json, line 2, column 14: mapping values are not allowed in this context; replace the no-break space with a plain one",
		},
		"bad indentation": {
			"predicates:\n  - name: A\n - name: B",
			"p.json, line 3, column 2: did not find expected key while parsing a block mapping that starts on line 1; correct the YAML",
		},
		"template in JSON":   {`{"extends": {{ .Provider }}}`, template},
		"template in YAML":   {"extends: {{ .Provider }}", template},
		"template in quotes": {`extenders: [{urlPrefix: "http://{{ .Host }}"}]`, template},
		"prose":              {"just words", `p.json, line 1, column 1: found the text "just words"; write an object with keys`},
		"a list":             {"[]", "p.json, line 1, column 1: found a list; write an object with keys"},
		"another kind": {
			`{"kind": "Pod", "apiVersion": "v9"}`,
			`p.json, line 1, column 10: kind: this is a "Pod"; give a file whose kind is "Policy"`,
		},
		"bare name": {
			`{"priorities": ["EqualPriority"]}`,
			`priorities[0]: found the text "EqualPriority"; write an object with keys`,
		},
		"a fraction in YAML": {
			"priorities: [{weight: 1.5}]",
			"line 1, column 23: priorities[0].weight: found 1.5; write a whole number that fits in 64 bits",
		},
		"never firm": {
			"predicates: [{relaxAfter: 0s}]",
			"predicates[0].relaxAfter: after 0s the rule would never hold; give a longer time, or make it a priority",
		},
		"a fault in a ConfigMap": {
			configMap("policy.cfg", "{\n \"extends\": 1}"),
			"p.json, line 5, column 17: extends: found 1; write text in quotes",
		},
		"one in a quoted value": {
			`{"kind": "ConfigMap", "data": {"policy.cfg": "{\n]"}}`,
			`p.json (the value of "policy.cfg"), line 2, column 1: invalid character ']' at start of value; correct the JSON`,
		},
		"a ConfigMap without": {
			configMap("c", "kind: KubeSchedulerConfiguration"),
			`this is a "ConfigMap" with no Policy in it, but a "KubeSchedulerConfiguration"; give a Policy, or pass this with --config`,
		},
		"a ConfigMap with two": {configMap("a", inYAML) + "  b: 'kind: Policy'", "this is a second Policy; keep only the one to use"},
		"a forgotten bar": {
			"kind: ConfigMap\ndata:\n  policy.cfg:\n    predicates: []",
			`the value of "policy.cfg" is an object, which no ConfigMap can hold; put | after the key, to make it text`,
		},
		"too large":            {"{" + strings.Repeat(" ", policy.MaxSize) + "}", "p.json: it can be 1 MiB at most" + wrongFile},
		"too deep in JSON":     {"{" + strings.Repeat("[", 100_000), "values can be nested 100 deep at most" + wrongFile},
		"too deep in YAML":     {strings.Repeat("- ", 200), "values can be nested 100 deep at most" + wrongFile},
		"far too deep in YAML": {strings.Repeat("[", 100_000), "values can be nested 100 deep at most" + wrongFile},
		"an alias bomb":        {aliasBomb(), "aliases and inner documents can stand for 4 MiB at most" + wrongFile},
		"many small ones": {"kind: ConfigMap\nb: &b " + strconv.Quote(strings.Join(strings.Split(aliasBomb(), "\n")[:4], "\n")) +
			"\ndata:\n" + strings.Repeat("  policy: *b\n", 7), "4 MiB at most" + wrongFile},
		"a comment that is not closed": {"/*/", `found the text "/*/"; write an object with keys`},
		"another group's Policy":       {"kind: Policy\napiVersion: audit.k8s.io/v1", `"audit.k8s.io/v1" is not a version of Policy; write "v1"`},
		"an alias in itself":           {"a: &a [*a]", "values can be nested 100 deep at most" + wrongFile},
	} {
		t.Run(name, func(t *testing.T) {
			if _, err := read(tc.text); err == nil || !strings.HasSuffix(err.Error(), tc.want) || strings.Contains(err.Error(), "\n") {
				t.Errorf("error = %v, want one line that ends in %q", err, tc.want)
			}
		})
	}
}

func TestOnlyATextWithNothingInItIsBlank(t *testing.T) {
	isBlank := map[string]bool{"": true, "# later\n": true, configMap("policy.cfg", ""): true, "{}": false, "kind: Policy": false}
	for text, want := range isBlank {
		if p, err := read(text); err != nil || p.IsBlank() != want {
			t.Errorf("%q gives %v, or is not blank = %v", text, err, want)
		}
	}
}

func FuzzReadGivesAPolicyOrFaults(f *testing.F) {
	f.Add(everything)
	f.Add(`{"priorities": [{"weight": 1e99, "argument": {"": []}}], "extenders": [{"tlsConfig": {"caData": [1]}}]} // `)
	f.Add("kind: List\nitems:\n- &a {kind: X}\n- <<: *a\n---\n" + configMap("policy.cfg", "extender: {url: .inf}\n"+inYAML))
	f.Fuzz(func(t *testing.T, text string) {
		p, err := read(text)
		if _, isFaults := errors.AsType[policy.Faults](err); err != nil && !isFaults || err == nil && p == nil {
			t.Errorf("Read() = %v, %v", p, err)
		}
	})
}
