package e2e

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/ipgate/ipgate/api/v1alpha1"
	"github.com/ipgate/ipgate/cloud/cloudtest"
	"github.com/ipgate/ipgate/e2e/internal/harness"
	"github.com/ipgate/ipgate/internal/nodes"
)

// awaitHeldUpBy waits until a bootstrapping node names what it waits for.
func awaitHeldUpBy(node *harness.Node, what string) {
	node.Await("waits for "+what, func(n *corev1.Node) bool {
		bound := nodes.Condition(n, v1alpha1.ConditionAddressBound)
		return bound.Reason == string(v1alpha1.ReasonBootstrapping) && strings.Contains(bound.Message, what)
	})
}

func TestBootstrapWaitsForTaintsAndTheNetwork(t *testing.T) {
	onEach(t, func(t *testing.T, c *harness.Cluster, flavour harness.Flavour) {
		const uninitialized, own = "node.cloudprovider.kubernetes.io/uninitialized", "example.com/agent-not-ready"
		pool := c.NewPool(flavour, 1, func(s *v1alpha1.AddressPoolSpec) { s.Bootstrap.WaitForTaints = []v1alpha1.LabelKey{own} })
		// The cloud controller has yet to say which VM this is.
		node := pool.Join(harness.NodeSpec{
			Taints: []corev1.Taint{{Key: uninitialized, Effect: corev1.TaintEffectNoSchedule}, {Key: own, Effect: corev1.TaintEffectNoSchedule}},
			Edit:   func(n *corev1.Node) { n.Spec.ProviderID = "" },
		})
		node.Ready()
		node.AwaitReason(v1alpha1.ReasonBootstrapping)

		c.Must(node.Update(func(n *corev1.Node) { n.Spec.ProviderID = node.VM().ProviderID }))
		node.Untaint(uninitialized)
		awaitHeldUpBy(node, own)

		setNetwork := func(unavailable corev1.ConditionStatus) {
			c.Must(node.Kubelet.PatchStatus(c.Context(), map[string]any{
				"conditions": []corev1.NodeCondition{{Type: corev1.NodeNetworkUnavailable, Status: unavailable}},
			}))
		}
		setNetwork(corev1.ConditionTrue)
		node.Untaint(own)
		awaitHeldUpBy(node, "network")
		wantNoWrites(t, pool)

		setNetwork(corev1.ConditionFalse)
		node.AwaitBound()
	})
}

func TestBootstrapWaitsForDaemonSetPods(t *testing.T) {
	c := shared(t)
	pool := c.NewPool(harness.GCE, 2, func(s *v1alpha1.AddressPoolSpec) { s.Bootstrap.MaxWaitSeconds = new(int32(3600)) })
	pulling, stuck := pool.Join(), pool.Join()
	pulling.Kubelet.HoldPods(true)
	stuck.Kubelet.HoldPods(true)
	agent := pool.DaemonSet(harness.Tolerate)
	agent.AwaitScheduled(2)
	for _, node := range []*harness.Node{pulling, stuck} {
		node.Ready()
		awaitHeldUpBy(node, agent.Name)
	}
	wantNoWrites(t, pool)

	pulling.Kubelet.HoldPods(false)
	pulling.AwaitBound()
	if !stuck.Gated() {
		t.Error("the node whose agent has not started was ungated")
	}

	pool.Apply(func(s *v1alpha1.AddressPoolSpec) { s.Bootstrap.MaxWaitSeconds = new(int32(1)) })
	stuck.AwaitBound()
}

func TestBootstrapLetsANodeSettle(t *testing.T) {
	pool := shared(t).NewPool(harness.GCE, 1, func(s *v1alpha1.AddressPoolSpec) { s.Bootstrap.SettleSeconds = new(int32(4)) })
	node := pool.JoinBound(1)[0]

	ready := nodes.Condition(node.Get(), corev1.NodeReady).LastTransitionTime
	if waited := pool.Region.Calls(cloudtest.OpDetach)[0].At.Sub(ready.Time); waited < 4*time.Second {
		t.Errorf("the node was cut %v after it turned Ready, want at least 4s", waited)
	}
}
