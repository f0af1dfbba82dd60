package main

import (
	"math/rand/v2"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ipgate/ipgate/e2e/bench/internal/report"
	"github.com/ipgate/ipgate/e2e/internal/harness"
)

// So many Nodes are admitted during the burst. Of those outside the pool, only the median is wanted.
const admittedInPool, admittedOutside = 200, 50

// closeWithin is the target for gating a node that turns NotReady.
const closeWithin = 250 * time.Millisecond

// burst turns 100 nodes Ready at once.
func (r *speedRun) burst() {
	r.say("A burst of %d", burstSize)
	group := r.join(r.pool, burstSize)
	r.awaitQuiet()
	began, worstGap, recordCPU := time.Now(), watchGaps(r.pool.Region), r.meterCPU("Burst of 100")
	r.bind(group)
	recordCPU()
	r.add(report.Measure{Table: speedTable, Name: "The slowest of 100 that turn Ready together", Unit: "s", Digits: 2, Target: timesFloor(1.10)},
		r.span(group).Seconds(), r.hundred.took.Seconds())
	r.add(report.Measure{Table: speedTable, Name: "Gap beyond the cloud's own, the worst of 100", Unit: "ms", Target: atMost(100)},
		milliseconds(worstGap()), milliseconds(r.hundred.gap))
	each := r.costOf(group, began)
	r.addCost("100", each, nil)
	r.perNodeAtHundred = &each
}

// probedBurst is another burst, all through which bound nodes turn NotReady and
// new ones ask for admission. Those probes cost the machine more than the burst
// does, which is why the first has none.
func (r *speedRun) probedBurst(bystanders []*harness.Node, kind string, fill func(*corev1.Node)) {
	table := "During a burst of 100, while admitting " + kind
	r.say("%s", table)
	group := r.join(r.pool, burstSize)
	r.awaitQuiet()
	// The probes last until the burst's own end, which is one of its two busy moments.
	length := r.hundred.took + time.Second
	var inPool, outside []time.Duration
	handler := r.meterWebhook()
	began, recordCPU := time.Now(), r.meterCPU("The same, admitting "+kind)
	r.together(
		func() { r.profileAPIServer(length) },
		func() { r.bind(group) },
		func() { r.spread(len(bystanders), length, func(i int) { bystanders[i].NotReady() }) },
		func() { inPool = r.admissions(admittedInPool, length, fill, true) },
		func() { outside = r.admissions(admittedOutside, length, fill, false) },
	)
	recordCPU()
	r.awaitNodes("is gated", bystanders, func(h history) bool { return h.gated })
	var closing []time.Duration
	for _, node := range bystanders {
		h := r.timeline.of(node.Name)
		took := h.closedAt.Sub(h.notReadyAt)
		if closing = append(closing, took); took > closeWithin {
			r.say("  a gate took %s to close, %s into the burst", took.Round(time.Millisecond), h.notReadyAt.Sub(began).Round(time.Millisecond))
		}
	}

	add := func(name string, target *report.Target, d time.Duration) {
		r.add(report.Measure{Table: table, Name: name, Unit: "ms", Digits: 1, Target: target}, milliseconds(d))
	}
	add("NotReady to gated, p50", nil, report.Percentile(closing, 50))
	add("NotReady to gated, p99", atMost(milliseconds(closeWithin)), report.Percentile(closing, 99))
	times := handler()
	add("Webhook handler, p50", nil, report.Percentile(times, 50))
	add("Webhook handler, p99", atMost(5), report.Percentile(times, 99))
	add("Node create outside every pool, p50", nil, report.Percentile(outside, 50))
	add("What admission adds to that in a pool, p50", nil, report.Percentile(inPool, 50)-report.Percentile(outside, 50))
	r.add(report.Measure{Table: table, Name: "The slowest of these 100", Unit: "s", Digits: 2}, r.span(group).Seconds(), r.hundred.took.Seconds())
	r.turnReady(bystanders)
	r.awaitBound(bystanders)
}

// spread calls f once at a random moment of each of count equal parts of
// length. No call waits for another, so a slow moment gets its share of them.
func (r *rig) spread(count int, length time.Duration, f func(i int)) {
	part := length / time.Duration(count)
	r.each(count, count, func(i int) {
		r.sleep(time.Duration(i)*part + rand.N(part))
		f(i)
	})
}

// admissions times the creation of Nodes. They are dry runs, which pass
// all of admission and leave the burst at its size.
func (r *speedRun) admissions(count int, length time.Duration, fill func(*corev1.Node), inPool bool) []time.Duration {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "dry-run", Labels: map[string]string{}}}
	if inPool {
		node.Labels[harness.NodeLabel] = r.pool.Name
	}
	fill(node)
	took := make([]time.Duration, count)
	r.spread(len(took), length, func(i int) {
		began := time.Now()
		admitted, err := r.Clientset.CoreV1().Nodes().Create(r.Context(), node.DeepCopy(), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		took[i] = time.Since(began)
		r.Must(err)
		if gated := r.Gate.Closed(admitted); gated != inPool {
			r.t.Fatalf("a Node came back with gated=%t, want %t", gated, inPool)
		}
	})
	return took
}
