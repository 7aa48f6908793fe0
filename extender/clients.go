package extender

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/policy"
)

// Clients are those of a Policy's extenders, in calling order: as listed, but
// with the ignorable ones last.
type Clients []*Client

// NewClients reads the certificates of a Policy's extenders, and contacts nobody.
// The error is [policy.Faults].
func NewClients(p *policy.Policy, options ClientOptions) (Clients, error) {
	var needed, ignorable Clients
	faults := checkAddresses(p)
	for i, config := range p.Extenders {
		if !isCalled(config) {
			continue
		}
		entry := field.NewPath("extenders").Index(i)
		address, _ := parsePrefix(config.URLPrefix)
		tlsConfig, err := tlsConfigFor(config)
		if err != nil {
			cause := fmt.Sprint("it cannot be used: ", err)
			faults = append(faults, p.FaultAt(entry.Child("tlsConfig"), cause, "check the certificates and the key"))
		}
		client := &Client{config, newEndpoint(address, config.HTTPTimeout, tlsConfig, options)}
		if config.Ignorable {
			ignorable = append(ignorable, client)
		} else {
			needed = append(needed, client)
		}
	}
	if err := faults.Err(); err != nil {
		return nil, err
	}
	return slices.Concat(needed, ignorable), nil
}

func checkAddresses(p *policy.Policy) (faults policy.Faults) {
	for i, config := range p.Extenders {
		if _, ok := parsePrefix(config.URLPrefix); !ok && isCalled(config) { // the fault must not quote it, since it may hold a password
			path := field.NewPath("extenders").Index(i).Child("urlPrefix")
			faults = append(faults, p.FaultAt(path, "this is not an HTTP address", `write one such as "http://127.0.0.1:8888"`))
		}
	}
	return faults
}

// isCalled is false for an entry that serves only to have resources ignored.
func isCalled(e policy.Extender) bool {
	return e.FilterVerb+e.PrioritizeVerb+e.PreemptVerb+e.BindVerb != ""
}

// Named returns the clients as a profile lists them, each under its URL without any password.
func (clients Clients) Named() []algorithm.NamedExtender {
	named := make([]algorithm.NamedExtender, len(clients))
	for i, c := range clients {
		named[i] = algorithm.NamedExtender{Name: c.endpoint.name, Ignorable: c.config.Ignorable, Extender: c}
		if c.config.PrioritizeVerb != "" {
			named[i].Weight = c.config.Weight
		}
		if c.config.BindVerb != "" {
			named[i].Bind = c.bind
		}
	}
	return named
}
