package report

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
)

// A terminal writes rows of text in aligned columns. It escapes control characters, since the text may come from anyone.
type terminal struct {
	cells   *tabwriter.Writer
	aligned *bytes.Buffer
	out     io.Writer
}

func newTerminal(w io.Writer) terminal {
	aligned := &bytes.Buffer{}
	return terminal{tabwriter.NewWriter(aligned, 0, 0, 3, ' ', 0), aligned, w}
}

// row adds a line. One with a single cell, or none, also ends the columns above it.
func (t terminal) row(cells ...string) {
	_, _ = fmt.Fprintln(t.cells, strings.Join(each(cells, Printable), "\t")) // writing to memory cannot fail
}

// Flush writes the rows so far, without the padding of empty cells at their ends.
func (t terminal) Flush() error {
	_ = t.cells.Flush()
	defer t.aligned.Reset()
	out := bufio.NewWriter(t.out) // its Flush returns the first error
	for line := range bytes.Lines(t.aligned.Bytes()) {
		_, _ = out.Write(append(bytes.TrimRight(line, " \n"), '\n'))
	}
	return out.Flush()
}

// A table is part of a result, which can be printed on a terminal or on an HTML page.
type table struct {
	Title   string // shown only on a page
	Head    []string
	Rows    [][]string
	maxRows int // overrides rowsShown
}

func newTable(title string, head ...string) *table { return &table{Title: title, Head: head} }

func (tab *table) add(cells ...any) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		row[i] = fmt.Sprint(cell)
	}
	tab.Rows = append(tab.Rows, row)
}

// rowsShown is how many rows of a table are printed without -o wide.
const rowsShown = 20

func (t terminal) writeTable(tab *table, indent string, wide bool) {
	rows := tab.Rows
	if !wide {
		rows = rows[:min(len(rows), cmp.Or(tab.maxRows, rowsShown))]
	}
	for _, cells := range append([][]string{tab.Head}, rows...) {
		t.row(append([]string{indent + cells[0]}, cells[1:]...)...)
	}
	t.more(indent, len(tab.Rows)-len(rows))
}

func (t terminal) more(indent string, hidden int) {
	if hidden > 0 {
		t.row(fmt.Sprintf("%sand %d more; -o wide shows all", indent, hidden))
	}
}

// writeTables prints the tables that have rows, and then the lines, with an empty line between the parts.
func writeTables(w io.Writer, tables []*table, wide bool, lines ...string) error {
	t := newTerminal(w)
	written := false
	for _, tab := range tables {
		if len(tab.Rows) == 0 {
			continue
		}
		if written {
			t.row()
		}
		t.writeTable(tab, "", wide)
		written = true
	}
	if written && len(lines) > 0 {
		t.row()
	}
	for _, line := range lines {
		t.row(line)
	}
	return t.Flush()
}

// listSome lists a few names, and counts the rest.
func listSome(names []string) string {
	const few = 3
	if len(names) <= few {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:few-1], ", "), len(names)-few+1)
}

// count returns a phrase such as "1 node" or "2 nodes".
func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// groupBy groups the items by key. The groups are in the order in which their keys first occur.
func groupBy[T any, K comparable](items []T, keyOf func(T) K) (groups [][]T) {
	index := map[K]int{}
	for _, item := range items {
		key := keyOf(item)
		if _, ok := index[key]; !ok {
			index[key] = len(groups)
			groups = append(groups, nil)
		}
		groups[index[key]] = append(groups[index[key]], item)
	}
	return groups
}

func largestFirst[T any](a, b []T) int { return len(b) - len(a) }

func each[T any](items []T, text func(T) string) []string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = text(item)
	}
	return texts
}
