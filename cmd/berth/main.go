// Berth schedules Kubernetes pods, and explains and simulates their placement.
// The commands are in package cmd.
package main

import (
	_ "time/tzdata" // for expressions that name a time zone, in an image that has no files

	"github.com/berth-scheduler/berth/cmd"
	"github.com/berth-scheduler/berth/factory"
)

func main() { cmd.Main(factory.NewRegistry()) }
