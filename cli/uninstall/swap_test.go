package uninstall

import (
	"net/netip"
	"testing"
	"time"

	"github.com/ipgate/ipgate/api/v1alpha1"
	"github.com/ipgate/ipgate/cli/internal/clitest"
	"github.com/ipgate/ipgate/cloud"
)

func swapping(e *v1alpha1.StaticAddress) {
	clitest.Held(v1alpha1.PhaseSwapping, "n1")(e)
	e.Finalizers = []string{v1alpha1.FinalizerSwap}
	e.Status.Claim.Swap = &v1alpha1.Swap{StartedAt: clitest.Ago(time.Hour), Attachment: "old"}
}

func TestJudge(t *testing.T) {
	type entry = v1alpha1.StaticAddress
	holding := func(name string) cloud.Slot {
		return cloud.Slot{Attachment: cloud.Attachment{Name: name, IP: netip.MustParseAddr("198.51.100.1")}}
	}
	for _, c := range []struct {
		name     string
		edit     func(*entry)
		slot     cloud.Slot
		lastSeen time.Time
		want     outcome
	}{
		{name: "a VM in the gap is disconnected", want: disconnected},
		{name: "a private VM is as it was", edit: func(e *entry) { e.Status.Claim.Previous = v1alpha1.PreviousNone }, want: closed},
		{name: "an automatic slot is the cloud's to fill", edit: func(e *entry) { e.Status.Phase = v1alpha1.PhaseReleasing }, slot: cloud.Slot{Automatic: true}, want: closed},
		{name: "also that of an instance stopped before its attach", slot: cloud.Slot{Automatic: true}, want: closed},
		{name: "a new attachment is beyond the detach's reach", slot: holding("new"), lastSeen: clitest.Now, want: closed},
		{name: "the old one is safe once all has long been quiet", slot: holding("old"), want: closed},
		{name: "but not just after a controller ran", slot: holding("old"), lastSeen: clitest.Now.Add(-time.Minute), want: unsettled},
		{name: "nor just after the intent", edit: func(e *entry) { e.Status.Claim.Swap.StartedAt = clitest.Ago(time.Minute) }, slot: holding("old"), want: unsettled},
		{name: "nor while a controller would still wait", edit: func(e *entry) { e.Status.Claim.Swap.StartedAt = clitest.Ago(125 * time.Second) }, slot: holding("old"), want: unsettled},
		{name: "nor just after the manifests went", edit: func(e *entry) { e.DeletionTimestamp = new(clitest.Ago(time.Minute)) }, slot: holding("old"), want: unsettled},
		{name: "the other family's address does not count", edit: func(e *entry) { e.Spec.Address = "2001:db8::" }, slot: holding("new"), want: disconnected},
	} {
		e := clitest.Entry("203.0.113.7", "a", swapping)
		if c.edit != nil {
			c.edit(&e)
		}
		if got, detail := judge(&e, cloud.Instance{IPv4: c.slot}, c.lastSeen, clitest.Now); got != c.want {
			t.Errorf("%s: got %s (%s), want %s", c.name, got, detail, c.want)
		}
	}
}
