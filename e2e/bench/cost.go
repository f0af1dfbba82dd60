package main

import (
	"time"

	"github.com/ipgate/ipgate/cloud/cloudtest"
	"github.com/ipgate/ipgate/e2e/bench/internal/report"
	"github.com/ipgate/ipgate/e2e/internal/harness"
)

// cost is the requests that each node of a group has cost.
type cost struct {
	api, cloud float64
	// These go by the clock, however many nodes are bound meanwhile.
	statusWrites, listingPages float64
}

// costOf shares out the requests since a time.
func (r *speedRun) costOf(group []*harness.Node, from time.Time) cost {
	made := callsSince(r.pool.Region, from)
	// The last events follow the last condition.
	r.awaitQuiet()
	sent, err := r.log.since(from)
	r.Must(err)
	r.say("  API requests: %s", sent)
	r.say("  cloud calls: %s", made)
	each := func(count int) float64 { return float64(count) / float64(len(group)) }
	api, cloud := len(sent.without("addresspools")), len(made.without(cloudtest.OpListAddresses))
	return cost{api: each(api), cloud: each(cloud), statusWrites: each(len(sent) - api), listingPages: each(len(made) - cloud)}
}

// addCost records the cost at one size, which must not exceed that at a smaller, if there is one.
func (r *speedRun) addCost(size string, at cost, smaller *cost) {
	add := func(name string, target *report.Target, of func(cost) float64) {
		m := report.Measure{Table: callsTable, Name: name + " for each of " + size + " nodes", Digits: 2}
		if smaller == nil {
			r.add(m, of(at))
			return
		}
		m.Name, m.Target = m.Name+" (floor: each of 100)", target
		r.add(m, of(at), of(*smaller))
	}
	add("API requests, pool status aside,", timesFloor(1), func(c cost) float64 { return c.api })
	add("Cloud calls, listings aside,", timesFloor(1), func(c cost) float64 { return c.cloud })
	add("Pool status writes", nil, func(c cost) float64 { return c.statusWrites })
	add("Listing pages", nil, func(c cost) float64 { return c.listingPages })
}
