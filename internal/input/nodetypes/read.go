package nodetypes

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/internal/config/document"
)

// columnName ignores the case of a column that is not an extended resource.
func columnName(heading string) string {
	heading = strings.TrimSpace(heading)
	if strings.Contains(heading, "/") || strings.HasPrefix(heading, "hugepages-") {
		return heading
	}
	return strings.ToLower(heading)
}

// readCSV starts at the line with the headings, which also shows what separates the cells. Any lines above it are a title.
func readCSV(name string, r io.Reader) (rows []row, _ error) {
	file := document.Place{File: name}
	text, err := io.ReadAll(io.LimitReader(document.UTF8(r), document.MaxSize+1))
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", name, err)
	}
	if len(text) > document.MaxSize {
		return nil, file.Fault("it can be 1 MiB at most", document.FixWrongFile)
	}
	text = bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	match := regexp.MustCompile(`(?im)^(?:.*([,;\t]))?[ "]*cpu[ "]*(?:([,;\t]).*)?$`).FindSubmatchIndex(text)
	if match == nil || max(match[2], match[4]) < 0 {
		const fix = "add one, and save the file as CSV, or name it .yaml"
		return nil, file.Fault("no line has the headings name, cpu, memory and price", fix)
	}
	titleLines := bytes.Count(text[:match[0]], []byte("\n"))
	reader := csv.NewReader(bytes.NewReader(text[match[0]:]))
	reader.Comma, reader.FieldsPerRecord = rune(text[max(match[2], match[4])]), -1
	reader.TrimLeadingSpace = reader.Comma != '\t'
	var headings []string
	for {
		record, err := reader.Read()
		if syntax, ok := errors.AsType[*csv.ParseError](err); ok {
			return nil, document.Place{File: name, Line: titleLines + syntax.StartLine}.Fault(syntax.Err.Error(), "check the quotes")
		}
		if err != nil { // the end
			return rows, withDecimalPoints(rows)
		}
		line, _ := reader.FieldPos(0)
		if headings == nil {
			headings = record
		} else if strings.TrimSpace(strings.Join(record, "")) != "" {
			rows = append(rows, rowOf(document.Place{File: name, Line: titleLines + line}, headings, record))
		}
	}
}

func rowOf(at document.Place, headings, record []string) row {
	r := row{Place: at}
	for i, text := range record {
		c := cell{Place: at, text: strings.TrimSpace(text)}
		if i < len(headings) {
			c.column = columnName(headings[i])
		}
		r.cells = append(r.cells, c)
	}
	return r
}

// withDecimalPoints turns decimal commas into points. It refuses a number such as 1,250 unless the others show what it means.
func withDecimalPoints(rows []row) error {
	decimal := regexp.MustCompile(`^\d+([.,])\d+ ?[a-zA-Z]*$`)
	likeThousands := regexp.MustCompile(`^[1-9]\d{0,2}[.,]\d{3}\D*$`)
	var doubtful []cell
	separator := "."
	for _, r := range rows {
		for i, c := range r.cells {
			match := decimal.FindStringSubmatch(c.text)
			switch {
			case match == nil || c.column == "name":
				continue
			case likeThousands.MatchString(c.text):
				doubtful = append(doubtful, c)
			case match[1] == ",":
				separator = ","
			}
			r.cells[i].text = strings.Replace(c.text, ",", ".", 1)
		}
	}
	if i := slices.IndexFunc(doubtful, func(c cell) bool { return !strings.Contains(c.text, separator) }); i >= 0 {
		fault := fmt.Sprintf("%q could be a decimal or in thousands", doubtful[i].text)
		return doubtful[i].Fault(fault, "write it with no separator, or add a 0")
	}
	return nil
}

// readYAML reads a list of objects, whose keys are the columns. The list can be the value of a document's only key.
func readYAML(name string, r io.Reader) (rows []row, _ error) {
	documents, err := document.Read(name, r)
	if err != nil {
		return nil, err
	}
	for _, list := range documents {
		if len(list.Members) == 1 {
			list = list.Members[0].Value
		}
		if list.Kind != document.List {
			return nil, list.Fault("this is not a list", "write a list of types, each with a name, cpu, memory and price")
		}
		for _, item := range list.Elements {
			next := row{Place: item.Place}
			for _, m := range item.Members {
				next.cells = append(next.cells, cell{Place: m.Place, column: columnName(m.Key), text: flatten(m.Value)})
			}
			rows = append(rows, next)
		}
	}
	return rows, nil
}

// flatten writes a map of labels, or a list of taints, as a CSV would have it.
func flatten(v *document.Value) string {
	var parts []string
	switch {
	case v.Kind == document.Null:
	case v.Get("effect") != nil:
		return v.TextAt("key") + "=" + v.TextAt("value") + ":" + v.TextAt("effect")
	case v.Kind == document.Object:
		for _, m := range v.Members {
			parts = append(parts, m.Key+"="+m.Value.Text)
		}
	case v.Kind == document.List:
		for _, element := range v.Elements {
			parts = append(parts, flatten(element))
		}
	default:
		return v.Text
	}
	return strings.Join(parts, ";")
}
