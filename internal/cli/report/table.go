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

// A table aligns rows of text that may have come from anyone.
type table struct {
	cells   *tabwriter.Writer
	aligned *bytes.Buffer
	out     io.Writer
}

func newTable(w io.Writer) table {
	aligned := &bytes.Buffer{}
	return table{tabwriter.NewWriter(aligned, 0, 0, 3, ' ', 0), aligned, w}
}

// row adds a line. One with a single cell, or none, also ends the columns above it.
func (t table) row(cells ...string) {
	_, _ = fmt.Fprintln(t.cells, strings.Join(each(cells, Printable), "\t")) // into memory
}

// Flush writes the rows so far, without the padding of empty cells at their ends.
func (t table) Flush() error {
	_ = t.cells.Flush()
	defer t.aligned.Reset()
	out := bufio.NewWriter(t.out) // which keeps its first error
	for line := range bytes.Lines(t.aligned.Bytes()) {
		_, _ = out.Write(append(bytes.TrimRight(line, " \n"), '\n'))
	}
	return out.Flush()
}

// A grid is part of a result, in words that a terminal and a page share.
type grid struct {
	Title string // on a page
	Head  []string
	Rows  [][]string
	few   int // in place of rowsShown
}

func newGrid(title string, head ...string) *grid { return &grid{Title: title, Head: head} }

func (g *grid) add(cells ...any) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		row[i] = fmt.Sprint(cell)
	}
	g.Rows = append(g.Rows, row)
}

// rowsShown is the most in a grid of a table that is not wide.
const rowsShown = 20

func (t table) grid(g *grid, indent string, wide bool) {
	rows := g.Rows
	if !wide {
		rows = rows[:min(len(rows), cmp.Or(g.few, rowsShown))]
	}
	for _, cells := range append([][]string{g.Head}, rows...) {
		t.row(append([]string{indent + cells[0]}, cells[1:]...)...)
	}
	t.more(indent, len(g.Rows)-len(rows))
}

func (t table) more(indent string, hidden int) {
	if hidden > 0 {
		t.row(fmt.Sprintf("%sand %d more; -o wide shows all", indent, hidden))
	}
}

// writeGrids prints those that have rows, and then the lines.
func writeGrids(w io.Writer, grids []*grid, wide bool, lines ...string) error {
	t, gap := newTable(w), func() {}
	for _, g := range grids {
		if len(g.Rows) > 0 {
			gap()
			t.grid(g, "", wide)
			gap = func() { t.row() }
		}
	}
	for i, line := range lines {
		if i == 0 {
			gap()
		}
		t.row(line)
	}
	return t.Flush()
}

// some lists a few names, and counts the rest.
func some(names []string) string {
	const few = 3
	if len(names) <= few {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:few-1], ", "), len(names)-few+1)
}

// count is such as "1 node" or "2 nodes".
func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// groupBy keeps the order in which the keys first come.
func groupBy[T any, K comparable](items []T, keyOf func(T) K) (groups [][]T) {
	index := map[K]int{}
	for _, item := range items {
		key := keyOf(item)
		if _, ok := index[key]; !ok {
			index[key], groups = len(groups), append(groups, nil)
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
