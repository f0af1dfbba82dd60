package e2e

import (
	"maps"
	"net/netip"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/ipgate/ipgate/api/v1alpha1"
	"github.com/ipgate/ipgate/cloud/cloudtest"
	"github.com/ipgate/ipgate/e2e/internal/harness"
	"github.com/ipgate/ipgate/internal/nodes"
)

func inMode(mode v1alpha1.Mode) func(*v1alpha1.AddressPoolSpec) {
	return func(s *v1alpha1.AddressPoolSpec) { s.Mode = mode }
}

func reserveLabelled(pool *harness.Pool, labels map[string]string) netip.Addr {
	labels[harness.AddressLabel] = pool.Name
	return pool.ReserveAddress(cloudtest.AddressSpec{Labels: labels})
}

// marks returns the labels that a node has gained since it joined, other than Kubernetes's own.
func marks(node *harness.Node) map[string]string {
	labels, first := node.Get().Labels, node.Versions()[0].Labels
	maps.DeleteFunc(labels, func(key, value string) bool { return first[key] == value || strings.Contains(key, "kubernetes.io/") })
	return labels
}

func TestObserveReportsAndTouchesNothing(t *testing.T) {
	c := shared(t)
	pool := c.NewPool(harness.GCE, 1, inMode(v1alpha1.ModeObserve))
	pool.AwaitReason(v1alpha1.ConditionReady, v1alpha1.ReasonObserving)
	pool.LeaveFirstSecond()
	node := working(pool)
	node.AwaitReason(v1alpha1.ReasonObserving)
	c.AwaitMetric(1, "ipgate_unprotected_nodes", "pool", pool.Name)
	wantNoWrites(t, pool)

	// The node joined after the pool, and the end of the dry run must still spare it.
	pool.Apply(inMode(v1alpha1.ModeEnforce))
	node.AwaitReason(v1alpha1.ReasonExistingNode)
	wantNoWrites(t, pool)
	wantOpenSince(t, node, 0)
}

func TestWithdrawFinishesItsSwapAndClearsEveryMark(t *testing.T) {
	onEach(t, func(t *testing.T, c *harness.Cluster, flavour harness.Flavour) {
		pool := c.NewPool(flavour, 2, func(s *v1alpha1.AddressPoolSpec) { s.KubeIP.AssignedLabel = true })
		bound := pool.JoinBound(1)[0]
		stall := pool.Region.Inject(cloudtest.Fault{Effect: cloudtest.Stall, Ops: attaches})
		swapping := pool.JoinReady(1)[0]
		awaitStalled(c, stall, 1)
		waiting := pool.Join()
		had, ephemeral := bound.IP(), waiting.IP()

		pool.Apply(inMode(v1alpha1.ModeWithdraw))
		pool.AwaitReason(v1alpha1.ConditionReady, v1alpha1.ReasonWithdrawing)
		if !swapping.Gated() {
			t.Error("a node was ungated in the middle of its gap")
		}
		stall.Clear()
		pool.AwaitReason(v1alpha1.ConditionReady, v1alpha1.ReasonWithdrawn)

		for _, node := range []*harness.Node{bound, swapping, waiting, pool.Join()} {
			if defaultGate.Marked(node.Get()) || len(marks(node)) > 0 {
				t.Errorf("node %s is still marked: labels %v, taints %v", node.Name, marks(node), node.Get().Spec.Taints)
			}
		}
		if bound.IP() != had || waiting.IP() != ephemeral || !swapping.IP().IsValid() {
			t.Errorf("addresses are %s, %s and %s", bound.IP(), waiting.IP(), swapping.IP())
		}
	})
}

func TestRankingOrdersNewClaimsAndMovesNothing(t *testing.T) {
	c := shared(t)
	pool := c.DraftPool(harness.Draft{})
	ips := map[string]netip.Addr{}
	for _, rank := range []string{"10", "9", "100"} {
		ips[rank] = reserveLabelled(pool, map[string]string{"rank": rank})
	}
	pool.Apply(func(s *v1alpha1.AddressPoolSpec) { s.RankBy = &v1alpha1.RankBy{Label: "rank"} })
	first := pool.JoinBound(1)[0]
	pool.Apply(func(s *v1alpha1.AddressPoolSpec) { s.RankBy.Order = v1alpha1.Descending })
	second := pool.JoinBound(1)[0]
	if first.IP() != ips["9"] || second.IP() != ips["100"] {
		t.Errorf("the nodes hold %s and %s; by rank the addresses are %v", first.IP(), second.IP(), ips)
	}
}

func TestCopiedLabelsFollowTheAddressAndSpareOtherOwners(t *testing.T) {
	c := shared(t)
	pool := c.DraftPool(harness.Draft{})
	ip := reserveLabelled(pool, map[string]string{"partner": "bank", "team": "payments", "private": "yes"})
	pool.Apply(func(s *v1alpha1.AddressPoolSpec) { s.CopyLabels = []v1alpha1.LabelKey{"partner", "team"} })
	node := pool.JoinReady(1, harness.NodeSpec{
		Labels: map[string]string{"team": "platform"},
		Edit:   func(n *corev1.Node) { n.Annotations = map[string]string{"example.com/note": "kept"} },
	})[0]
	node.AwaitBound()
	want := map[string]string{v1alpha1.LabelPool: pool.Name, v1alpha1.LabelIPv4: ip.String(), "partner": "bank"}
	if diff := cmp.Diff(want, marks(node)); diff != "" {
		t.Errorf("labels (-want +got):\n%s", diff)
	}

	c.Must(pool.Region.Relabel(ip, map[string]string{harness.AddressLabel: pool.Name, "partner": "insurer"}))
	node.Await("the label follows", func(n *corev1.Node) bool { return n.Labels["partner"] == "insurer" })
	pool.Apply(func(s *v1alpha1.AddressPoolSpec) { s.CopyLabels = nil })
	got := node.Await("the label is gone", func(n *corev1.Node) bool { return n.Labels["partner"] == "" })
	if got.Labels["team"] != "platform" || got.Annotations["example.com/note"] != "kept" {
		t.Errorf("another owner's metadata changed: %v, %v", got.Labels, got.Annotations)
	}
}

func TestWaitForNodeAddressHoldsTheGateUntilTheStatusAgrees(t *testing.T) {
	onEach(t, func(t *testing.T, c *harness.Cluster, flavour harness.Flavour) {
		pool := c.NewPool(flavour, 1, func(s *v1alpha1.AddressPoolSpec) { s.WaitForNodeAddress = true })
		node := pool.JoinReady(1)[0]
		node.AwaitReason(v1alpha1.ReasonAwaitingNodeAddress)
		if !node.Gated() {
			t.Error("the gate opened before the status agreed")
		}
		node.PostAddresses()
		node.AwaitBound()
	})
}

func TestOverflowOpensAnUnboundNodeAndNeverSwapsUnderItsWorkloads(t *testing.T) {
	onEach(t, func(t *testing.T, c *harness.Cluster, flavour harness.Flavour) {
		pool := c.NewPool(flavour, 0, func(s *v1alpha1.AddressPoolSpec) { s.WhenExhausted = v1alpha1.WhenExhaustedOverflow })
		pool.LeaveFirstSecond()
		node := pool.Join()
		node.AwaitReason(v1alpha1.ReasonBootstrapping)
		node.Ready()
		node.AwaitReason(v1alpha1.ReasonOverflow)
		node.Pod().AwaitRunning(1)
		choosy := node.Pod(func(pod *corev1.PodSpec) { pod.NodeSelector[v1alpha1.LabelPool] = pool.Name })
		choosy.AwaitUnschedulable(1)

		pool.Reserve(1)
		pool.AwaitResyncs(3)
		wantNoWrites(t, pool)

		node.FinishPods()
		node.AwaitBound()
		choosy.AwaitRunning(1)
		if nodes.Overflowed(node.Get()) {
			t.Error("the bound node is still labelled as an overflow")
		}
	})
}

func TestAForgedOverflowLabelOpensNoGate(t *testing.T) {
	c := shared(t)
	pool := c.NewPool(harness.GCE, 1, func(s *v1alpha1.AddressPoolSpec) { s.WhenExhausted = v1alpha1.WhenExhaustedOverflow })
	pool.LeaveFirstSecond()
	node := pool.Join(harness.NodeSpec{Labels: map[string]string{v1alpha1.LabelOverflow: "true"}})
	node.Pod(harness.Tolerate).AwaitScheduled(1)
	node.Ready()

	node.AwaitReason(v1alpha1.ReasonExistingNode)
	pool.AwaitResyncs(2)
	if !node.Gated() {
		t.Error("the gate opened although an address is free")
	}
}
