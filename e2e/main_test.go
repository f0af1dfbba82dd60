// Package e2e holds the journeys: the built ipgate, under its shipped manifests,
// on a real control plane and emulated clouds. docs/testing.md says how to add one.
package e2e

import (
	"context"
	"flag"
	"os"
	"sync"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ipgate/ipgate/e2e/internal/harness"
)

// Journeys mostly wait, so these limits take the place of -parallel's.
var (
	sharedSlots = make(chan struct{}, 14)
	ownSlots    = make(chan struct{}, 3)
)

// process lasts as long as the test binary.
var process harness.T

func TestMain(m *testing.M) {
	code := 1
	ok := harness.Run(context.Background(), os.Stderr, func(t harness.T) {
		process = t
		if err := flag.Set("test.parallel", "1000"); err != nil {
			t.Fatalf("%v", err)
		}
		code = m.Run()
	})
	if !ok {
		code = 1
	}
	os.Exit(code)
}

var sharedCluster = sync.OnceValue(func() (c *harness.Cluster) {
	// A failure ends the goroutine, which must not be a test's.
	var start sync.WaitGroup
	start.Go(func() { c = startShared() })
	start.Wait()
	return c
})

// startShared holds no election. On a starved machine a leader misses its renewals
// and exits, as it should, and every test would fail with it. The commands look
// for a current Lease, so one is written that outlasts the run.
func startShared() *harness.Cluster {
	c := harness.Start(process, harness.Options{Flags: []string{"--leader-elect=false"}})
	c.Must(c.Client.Create(c.Context(), &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ipgate-system", Name: "ipgate"},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity: new("shared"), LeaseDurationSeconds: new(int32(24 * 3600)), RenewTime: new(metav1.NowMicro()),
		},
	}))
	return c
}

// shared makes the test parallel, and returns the cluster that most tests share.
// The test may touch only its own pools, and must leave the controller alone.
func shared(t *testing.T) *harness.Cluster {
	t.Helper()
	takeSlot(t, sharedSlots)
	return alone(t)
}

// alone returns the shared cluster before the parallel tests have started on it.
func alone(t *testing.T) *harness.Cluster {
	t.Helper()
	c := sharedCluster()
	if c == nil {
		t.Fatal("the shared cluster did not start")
	}
	return c.For(t)
}

// own makes the test parallel, and starts a cluster for it alone. That costs
// about ten seconds of CPU, so give each such cluster several jobs.
func own(t *testing.T, options harness.Options) *harness.Cluster {
	t.Helper()
	takeSlot(t, ownSlots)
	return harness.Start(t, options)
}

func takeSlot(t *testing.T, slots chan struct{}) {
	t.Parallel()
	slots <- struct{}{}
	t.Cleanup(func() { <-slots })
}

// onEach runs a journey on the shared cluster for each flavour given, or for all.
func onEach(t *testing.T, journey func(*testing.T, *harness.Cluster, harness.Flavour), flavours ...harness.Flavour) {
	t.Parallel()
	if len(flavours) == 0 {
		flavours = harness.Flavours
	}
	for _, flavour := range flavours {
		t.Run(string(flavour), func(t *testing.T) { journey(t, shared(t), flavour) })
	}
}

// underEveryGuess runs a journey on each flavour, with the emulator's switches
// off and on. Its pool has addresses for so many nodes.
func underEveryGuess(t *testing.T, size int, journey func(*testing.T, *harness.Cluster, *harness.Pool)) {
	t.Parallel()
	for _, flavour := range harness.Flavours {
		for _, suffix := range []string{"", "-flipped"} {
			t.Run(string(flavour)+suffix, func(t *testing.T) {
				c := shared(t)
				pool := c.DraftPool(harness.Draft{Flavour: flavour})
				if suffix != "" {
					pool.Region.FlipAll()
				}
				pool.Reserve(size)
				pool.Apply()
				journey(t, c, pool)
			})
		}
	}
}
