// Package testing_test checks what no linter does about the source itself.
package testing_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"testing"
)

// sources returns every Go file of the repository, by its path.
func sources(t *testing.T, positions *token.FileSet) map[string]*ast.File {
	t.Helper()
	files := map[string]*ast.File{}
	err := fs.WalkDir(os.DirFS("../.."), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (entry.Name() == "testdata" || entry.Name() == ".git"):
			return fs.SkipDir
		case path.Ext(name) == ".go":
			files[name], err = parser.ParseFile(positions, "../../"+name, nil, parser.SkipObjectResolution)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

// An if can declare what it tests, as in "if err := f(); err != nil". Any other step has a line of its own.
func TestNoStepIsHiddenInAHeader(t *testing.T) {
	positions := token.NewFileSet()
	for _, file := range sources(t, positions) {
		for node := range ast.Preorder(file) {
			if hidesAStep(node) {
				t.Errorf("%s: move the statement in this header to a line of its own", positions.Position(node.Pos()))
			}
		}
	}
}

func hidesAStep(node ast.Node) bool {
	switch node := node.(type) {
	case *ast.IfStmt:
		declaration, ok := node.Init.(*ast.AssignStmt)
		return node.Init != nil && (!ok || declaration.Tok != token.DEFINE || len(declaration.Rhs) > 1)
	case *ast.SwitchStmt:
		return node.Init != nil
	case *ast.TypeSwitchStmt:
		return node.Init != nil
	}
	return false
}
