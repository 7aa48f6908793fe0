// Berth schedules Kubernetes pods, and explains and simulates their placement.
// The commands are in package cmd.
package main

import (
	"github.com/berth-scheduler/berth/cmd"
	"github.com/berth-scheduler/berth/factory"
)

func main() { cmd.Main(factory.NewRegistry()) }
