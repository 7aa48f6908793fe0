// Package released holds copies of what users had at commit d5990f4, which counts as a release,
// and tests that they still work. See testdata/README.md.
package released
