package simulation

import (
	"testing"
	"time"

	"github.com/ipgate/ipgate/cloud/cloudtest"
)

func TestThePodsOfABootingNodeAreListedOnlyOnceItIsLate(t *testing.T) {
	play(t, []flavour{gceIPv4}, func(s scene) {
		s.open(1)
		s.launch(cloudtest.VMSpec{}).startKubelet(time.Second, 4*time.Minute)
		listed := func() bool { return s.point.name == "Pods" }
		s.never(110*time.Second, "a booting node's pods were listed", listed)
		s.check(s.runUntil(time.Minute, listed), "a late node's pods were never listed")
	})
}
