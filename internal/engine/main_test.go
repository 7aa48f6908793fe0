package engine_test

import (
	"flag"
	"testing"
)

// TestMain tries fewer seeds under -short.
func TestMain(m *testing.M) {
	flag.Parse()
	if testing.Short() {
		*churnSeeds = min(*churnSeeds, 2)
	}
	m.Run()
}
