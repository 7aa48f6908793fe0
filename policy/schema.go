package policy

import _ "embed"

//go:embed policy.schema.json
var schema string

// Schema returns a JSON Schema for editors. It is stricter than [Read], in that it wants
// each key in its usual case, and knows only the built-in rules by name.
func Schema() string { return schema }
