package devices_test

import (
	"flag"
	"testing"
)

// TestMain tries fewer seeds under -short.
func TestMain(m *testing.M) {
	flag.Parse()
	if testing.Short() {
		*allocatorSeeds = min(*allocatorSeeds, 3)
	}
	m.Run()
}
