package main

import (
	"fmt"
	"time"

	"github.com/ipgate/ipgate/api/v1alpha1"
	"github.com/ipgate/ipgate/cloud/cloudtest"
	"github.com/ipgate/ipgate/e2e/bench/internal/report"
	"github.com/ipgate/ipgate/e2e/internal/harness"
	"github.com/ipgate/ipgate/e2e/internal/kube"
)

const (
	burstSize = 100
	fleetSize = 1000
	// bystanderCount is enough for a 99th percentile.
	bystanderCount = 100

	speedTable = "Speed"
	callsTable = "Calls"
)

// A speedRun is one run of the scenarios that share a cluster and a pool.
type speedRun struct {
	*rig
	log  requestLog
	pool *harness.Pool
	// bound lists the pool's bound nodes.
	bound            []*harness.Node
	single, hundred  floor
	perNodeAtHundred *cost
}

func (b *bench) speed(t harness.T, run int) {
	b.say("Run %d of %d: starting a cluster", run, b.runs)
	log := newRequestLog(t)
	r := &speedRun{rig: b.start(t, kube.Options{APIServerFlags: log.flags}), log: log}
	r.pool = r.DraftPool(harness.Draft{})
	r.pool.Reserve(2 + 3*burstSize)
	bystanders := r.holders(r.pool, bystanderCount, nil)
	r.pool.Apply()
	r.awaitBound(bystanders)
	r.bound = bystanders

	if b.wants(one, burst, thousand) {
		r.firstBind()
	}
	if b.wants(one) {
		r.laterBind()
	}
	if b.wants(burst) {
		r.burst()
		r.probedBurst(bystanders, "new Nodes", newNode)
		r.probedBurst(bystanders, "Nodes with 50 images", realSize)
	}
	if b.wants(freed) {
		r.freed()
	}
	if b.wants(thousand) {
		r.thousand()
	}
	if b.wants(settled) {
		r.settled()
		r.restart()
	}
	r.audit(r.pool)
}

// bind turns new nodes Ready together, and waits until all are bound.
func (r *speedRun) bind(group []*harness.Node) {
	r.turnReady(group)
	r.awaitBound(group)
	r.bound = append(r.bound, group...)
}

// bindOne counts every call from the VM's launch to the open gate.
func (r *speedRun) bindOne() (time.Duration, calls) {
	began := time.Now()
	node := r.join(r.pool, 1)
	r.bind(node)
	made := callsSince(r.pool.Region, began)
	r.say("  cloud calls: %s", made)
	return r.span(node), made
}

// firstBind lets the pool swap many nodes at once. The machine is idle
// meanwhile, so the floors are measured then too, a second apart.
func (r *speedRun) firstBind() {
	r.awaitQuiet()
	r.say("The pool's first bind, and the floors")
	var took time.Duration
	var made calls
	cloud := r.pool.Region.Cloud()
	r.together(
		func() { r.single = r.measureFloor(cloud, 1) },
		func() { r.sleep(time.Second); r.hundred = r.measureFloor(cloud, burstSize) },
		func() { r.sleep(2 * time.Second); took, made = r.bindOne() },
	)
	r.add(report.Measure{Table: speedTable, Name: "Ready to ungated, a pool's first node", Unit: "s", Digits: 2, Target: timesFloor(1.02)},
		took.Seconds(), r.single.took.Seconds())
	r.add(report.Measure{Table: callsTable, Name: "Cloud calls for the first bind in ten minutes, listing included", Target: atMost(10)}, float64(len(made)))
}

func (r *speedRun) laterBind() {
	r.say("One more bind")
	took, made := r.bindOne()
	r.add(report.Measure{Table: speedTable, Name: "Ready to ungated, one node", Unit: "s", Digits: 2, Target: timesFloor(1.02)},
		took.Seconds(), r.single.took.Seconds())
	r.add(report.Measure{Table: callsTable, Name: "Cloud calls for any other bind, listing included", Target: atMost(10)}, float64(len(made)))
}

func (r *speedRun) thousand() {
	r.say("Registering %d nodes", fleetSize)
	r.pool.Reserve(fleetSize)
	group := r.join(r.pool, fleetSize)
	r.pool.Await("has an address for each", func(pool *v1alpha1.AddressPool) bool { return pool.Status.Free >= fleetSize })
	r.awaitQuiet()

	r.say("They turn Ready together")
	began, worstGap, recordCPU := time.Now(), watchGaps(r.pool.Region), r.meterCPU("1,000 nodes")
	r.bind(group)
	recordCPU()
	r.add(report.Measure{Table: speedTable, Name: "The last of 1,000, 100 swaps at a time (ten floors)", Unit: "s", Digits: 1, Target: timesFloor(1.15)},
		r.span(group).Seconds(), r.hundred.took.Seconds()*fleetSize/burstSize)
	r.add(report.Measure{Table: speedTable, Name: "Gap beyond the cloud's own, the worst of 1,000", Unit: "ms"}, milliseconds(worstGap()), milliseconds(r.hundred.gap))
	r.add(report.Measure{Table: memoryTable, Name: "After binding 1,000 small Nodes, 100 at a time", Unit: "MiB"}, r.peakMemory(r.Leader().PID()))

	r.addCost("1,000", r.costOf(group, began), r.perNodeAtHundred)
}

// freed frees addresses in ways that only a listing shows, each just after one.
func (r *speedRun) freed() {
	r.say("Freeing addresses for nodes that wait")
	pool := r.DraftPool(harness.Draft{})
	// Only the start of each swap is timed, and the next must not wait for its end.
	pool.Region.SetLatency(cloudtest.Latency{})
	holder, occupied := r.holders(pool, 1, nil), pool.Reserve(1)[0]
	r.Must(pool.Region.Occupy(occupied))
	pool.Apply()
	r.awaitBound(holder)
	ways := []func(){
		func() { r.Must(pool.Region.Vacate(occupied)) },
		func() { pool.Reserve(1) },
		holder[0].Preempt,
	}
	waiting := r.join(pool, len(ways))
	r.turnReady(waiting)
	r.awaitReason(waiting, v1alpha1.ReasonPoolExhausted)

	var worst time.Duration
	for _, free := range ways {
		pool.AwaitResyncs(1)
		began := time.Now()
		free()
		r.Await("a swap starts", func() error {
			detaches := callsSince(pool.Region, began, cloudtest.OpDetach)
			if len(detaches) == 0 {
				return fmt.Errorf("none has in %s", time.Since(began))
			}
			r.say("  a swap started after %s", detaches[0].At.Sub(began).Round(time.Millisecond))
			worst = max(worst, detaches[0].At.Sub(began))
			return nil
		})
	}
	r.awaitBound(waiting)
	r.add(report.Measure{Table: speedTable, Name: "An address becomes free, until its swap starts", Unit: "s", Digits: 2, Target: atMost(3)}, worst.Seconds())
	r.audit(pool)
	holder[0].DeleteNode()
}
