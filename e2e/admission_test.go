package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ipgate/ipgate/api/v1alpha1"
	"github.com/ipgate/ipgate/e2e/internal/harness"
	"github.com/ipgate/ipgate/e2e/internal/kube"
	"github.com/ipgate/ipgate/e2e/internal/proc"
	"github.com/ipgate/ipgate/webhooks"
)

func webhookConfiguration(c *harness.Cluster) *admissionregistrationv1.MutatingWebhookConfiguration {
	configuration := &admissionregistrationv1.MutatingWebhookConfiguration{}
	c.Must(c.Client.Get(c.Context(), client.ObjectKey{Name: webhooks.Name}, configuration))
	return configuration
}

// asIpgate acts with the rights of the controller's service account.
func asIpgate(c *harness.Cluster) client.Client {
	api, err := kube.NewClient(c.As("system:serviceaccount:ipgate-system:ipgate"))
	c.Must(err)
	return api
}

func awaitNotAdmitted(c *harness.Cluster, pool *harness.Pool) {
	c.Await("admission leaves the nodes of "+pool.Name+" alone", func() error {
		if err := c.ProbeGate(map[string]string{harness.NodeLabel: pool.Name}); !errors.Is(err, harness.ErrUngated) {
			return errors.Join(errors.New("a dry run was gated or refused"), err)
		}
		return nil
	})
}

func awaitNotReady(pool *harness.Pool, why string) {
	pool.Await("is not Ready, saying "+why, func(p *v1alpha1.AddressPool) bool {
		ready := meta.FindStatusCondition(p.Status.Conditions, v1alpha1.ConditionReady)
		return ready != nil && ready.Status == metav1.ConditionFalse && strings.Contains(ready.Message, why)
	})
}

// wantGatedWhenLabelled checks that the write that brings a node into a pool gates it too.
func wantGatedWhenLabelled(t *testing.T, c *harness.Cluster, pool *harness.Pool) {
	t.Helper()
	late := pool.Join(harness.NodeSpec{Outside: true})
	late.Label(harness.NodeLabel, pool.Name)
	late.AwaitGated()
	for _, node := range late.Versions() {
		if inPool := node.Labels[harness.NodeLabel] != ""; inPool != c.Gate.Closed(node) {
			t.Errorf("%s had the labels %v and the taints %v", node.Name, node.Labels, node.Spec.Taints)
		}
	}
}

// dropGate removes the gate with kubectl, checks that the node was never open, and
// returns what kubectl printed.
func dropGate(t *testing.T, c *harness.Cluster, node *harness.Node) string {
	t.Helper()
	out, err := c.Kubectl(c.Context(), "", "taint", "node", node.Name, string(c.Gate)+"-")
	c.Must(err)
	if !node.Gated() || slices.ContainsFunc(node.Versions(), func(n *corev1.Node) bool { return !c.Gate.Closed(n) }) {
		t.Errorf("%s was open for a while", node.Name)
	}
	return out
}

// wantKubeletUpdateAllowed has a kubelet label itself into the pool. NodeRestriction
// would refuse that if admission added a taint.
func wantKubeletUpdateAllowed(t *testing.T, c *harness.Cluster, pool *harness.Pool) *harness.Node {
	t.Helper()
	node := pool.Join(harness.NodeSpec{Outside: true})
	patch := fmt.Appendf(nil, `{"metadata": {"labels": {%q: %q}}}`, harness.NodeLabel, pool.Name)
	if _, err := node.Kubelet.API.Nodes().Patch(c.Context(), node.Name, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
		t.Fatalf("the kubelet's update: %v", err)
	}
	return node
}

func TestAdmissionOfUpdates(t *testing.T) {
	c := shared(t)
	pool := c.NewPool(harness.GCE, 1)
	wantGatedWhenLabelled(t, c, pool)
	wantKubeletUpdateAllowed(t, c, pool).AwaitGated()

	node := pool.Join()
	wantText(t, dropGate(t, c, node), "Warning: ipgate put its taint back", v1alpha1.LabelExempt+"=true")
	c.Must(node.Update(func(n *corev1.Node) {
		n.Labels[v1alpha1.LabelExempt] = "true"
		n.Spec.Taints = slices.DeleteFunc(n.Spec.Taints, c.Gate.Is)
	}))
	if node.Gated() {
		t.Error("the gate came back on an exempt node")
	}
}

func TestUnusablePoolKeepsItsEntryAndDisturbsNoOther(t *testing.T) {
	c := shared(t)
	// terms has as many values as the CRD allows.
	terms := func(valueLength int) func(*v1alpha1.AddressPoolSpec) {
		term := v1alpha1.Requirement{Key: "k", Operator: v1alpha1.OpNotIn}
		for i := range 64 {
			term.Values = append(term.Values, v1alpha1.LabelValue(fmt.Sprintf("%0*d", valueLength, i)))
		}
		return func(s *v1alpha1.AddressPoolSpec) {
			s.NodeSelector.MatchExpressions = slices.Repeat([]v1alpha1.Requirement{term}, 16)
		}
	}
	typo, large := c.NewPool(harness.GCE, 1), c.NewPool(harness.GCE, 1, terms(7))
	c.Must(typo.Write(func(s *v1alpha1.AddressPoolSpec) { s.NodeSelector.MatchLabels["not a key"] = "x" }))
	c.Must(large.Write(terms(63)))
	awaitNotReady(typo, "not a key")
	awaitNotReady(large, "the limit is 8192")

	for _, pool := range []*harness.Pool{c.NewPool(harness.GCE, 1), typo, large} {
		if err := c.ProbeGate(map[string]string{harness.NodeLabel: pool.Name}); err != nil {
			t.Errorf("a new node of %s: %v", pool.Name, err)
		}
	}
}

func TestOnlyEnforcingPoolsAreAdmitted(t *testing.T) {
	c := shared(t)
	pool := c.NewPool(harness.GCE, 1)
	for _, mode := range []v1alpha1.Mode{v1alpha1.ModeObserve, v1alpha1.ModeWithdraw} {
		pool.Apply(func(s *v1alpha1.AddressPoolSpec) { s.Mode = v1alpha1.ModeEnforce })
		pool.Apply(func(s *v1alpha1.AddressPoolSpec) { s.Mode = mode })
		awaitNotAdmitted(c, pool)
	}
}

func TestEntriesArePinnedToIpgatesServiceAndResources(t *testing.T) {
	c := shared(t)
	c.NewPool(harness.GCE, 1)
	ipgate := asIpgate(c)
	type entry = admissionregistrationv1.MutatingWebhook
	for name, edit := range map[string]func(*entry){
		"another Service":   func(e *entry) { e.ClientConfig.Service.Name = "other" },
		"another namespace": func(e *entry) { e.ClientConfig.Service.Namespace = "default" },
		"a URL":             func(e *entry) { e.ClientConfig.Service, e.ClientConfig.URL = nil, new("https://127.0.0.1:1") },
		"secrets":           func(e *entry) { e.Rules[0].APIGroups, e.Rules[0].Resources = []string{""}, []string{"secrets"} },
		"every group":       func(e *entry) { e.Rules[0].APIGroups = []string{"*"} },
		"every operation":   func(e *entry) { e.Rules[0].Operations = []admissionregistrationv1.OperationType{"*"} },
	} {
		c.Await("the pin refuses an entry for "+name, func() error {
			configuration := webhookConfiguration(c)
			edit(&configuration.Webhooks[0])
			err := ipgate.Update(c.Context(), configuration, client.DryRunAll)
			if apierrors.IsForbidden(err) && strings.Contains(err.Error(), "ipgate-webhook-pin") {
				return nil
			}
			return errors.Join(errors.New("it does not"), err)
		})
	}
	for _, object := range []client.Object{
		&admissionregistrationv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "other"}},
		&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "ipgate-system", Name: "other"}},
		&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "other"}},
	} {
		if err := ipgate.Create(c.Context(), object, client.DryRunAll); !apierrors.IsForbidden(err) {
			t.Errorf("creating a %T: %v", object, err)
		}
	}
}

// TestWebhookUnderFaults goes through the Service of manifests/default, to two replicas.
func TestWebhookUnderFaults(t *testing.T) {
	c := own(t, harness.Options{Kube: kube.Options{APIServerOnly: true}, Replicas: 2, Flags: []string{"--shutdown-delay=2s"}})
	strict := c.NewPool(harness.GCE, 1)
	lax := c.NewPool(harness.GCE, 1, func(s *v1alpha1.AddressPoolSpec) { s.FailurePolicy = v1alpha1.FailurePolicyIgnore })
	c.AwaitMetric(1, "ipgate_admission_reachable")

	t.Run("wiped entries are restored", func(t *testing.T) {
		c := c.For(t)
		before := webhookConfiguration(c)
		wiped := before.DeepCopy()
		wiped.Webhooks = nil
		c.Must(c.Client.Update(c.Context(), wiped))
		c.Await("the entries are back", func() error {
			if diff := cmp.Diff(before.Webhooks, webhookConfiguration(c).Webhooks); diff != "" {
				return errors.New(diff)
			}
			return nil
		})
		strict.AwaitAdmission()
	})

	t.Run("a rotation and a rolling restart fail no node", func(t *testing.T) {
		c := c.For(t)
		stop := streamNodes(t, c, strict)
		defer stop()
		rotateSelfSigned(t, c)
		// This also makes the API server connect anew, and so meet the new certificate.
		var started []*harness.Replica
		for _, old := range c.Replicas() {
			started = append(started, c.StartReplica())
			stopGracefully(t, c, old)
		}
		c.Leader()
		c.AwaitMetric(1, "ipgate_admission_reachable")
		for _, r := range started {
			if log := r.Log(); strings.Contains(log, "Wrote webhook entries") || strings.Contains(log, "Issued") {
				t.Errorf("a new replica wrote what was settled:\n%s", log)
			}
		}
	})

	t.Run("an old CA stays until it is dropped", func(t *testing.T) {
		c := c.For(t)
		count := func() int {
			return bytes.Count(webhookConfiguration(c).Webhooks[0].ClientConfig.CABundle, []byte("BEGIN"))
		}
		if count() != 2 {
			t.Errorf("after one rotation the entries hold %d CAs", count())
		}
		configuration := webhookConfiguration(c)
		for i := range configuration.Webhooks {
			configuration.Webhooks[i].ClientConfig.CABundle = nil
		}
		c.Must(c.Client.Update(c.Context(), configuration))
		c.Await("only the present CA is back", func() error {
			if n := count(); n != 1 {
				return fmt.Errorf("there are %d", n)
			}
			return nil
		})
		strict.AwaitAdmission()
	})

	t.Run("with the webhook down only pool nodes wait", func(t *testing.T) {
		c := c.For(t)
		present := strict.Join()
		for _, r := range c.Replicas() {
			r.Kill()
		}
		waiting := strict.Launch()
		if err := waiting.Register(); !apierrors.IsInternalError(err) {
			t.Errorf("a pool node's registration: %v", err)
		}
		present.Cordon()
		outsider, ignored := strict.Join(harness.NodeSpec{Outside: true}), lax.Join()
		declared := strict.Join(harness.NodeSpec{Taints: []corev1.Taint{c.Gate.Taint()}})
		if outsider.Gated() || ignored.Gated() || !declared.Gated() {
			t.Errorf("gated: outside the pools %t, under Ignore %t, with the taint declared %t", outsider.Gated(), ignored.Gated(), declared.Gated())
		}

		// Until AwaitReady the Service does not lead to it, as behind a firewall.
		r := c.LaunchReplica("--leader-elect=false")
		awaitNotReady(strict, "cannot reach the webhook")
		if series := r.Metrics().Series("ipgate_admission_reachable"); len(series) != 1 || series[0].Value != 0 {
			t.Errorf("ipgate_admission_reachable is %v", series)
		}
		ignored.AwaitGated()

		r.AwaitReady()
		if c.Must(waiting.Register()); !waiting.Gated() {
			t.Error("the node that waited joined ungated")
		}
		c.AwaitMetric(1, "ipgate_admission_reachable")
		strict.AwaitReason(v1alpha1.ConditionReady, v1alpha1.ReasonReady)
	})

	t.Run("outside the cluster it is called by URL", func(t *testing.T) {
		c := c.For(t)
		c.Replicas()[0].Kill()
		port, err := proc.ReservePort()
		c.Must(err)
		defer port.Release()
		_, err = c.Kubectl(c.Context(), "", "delete", "validatingadmissionpolicybinding", "ipgate-webhook-pin")
		c.Must(err)
		c.StartReplica("--leader-elect=false", "--webhook-bind-address="+port.Addr(), "--webhook-url=https://"+port.Addr()+"/")
		strict.AwaitAdmission()
	})

	t.Run("nothing is left with the pools gone", func(t *testing.T) {
		c := c.For(t)
		strict.Delete()
		lax.Delete()
		c.Await("no entry and no series is left", func() error {
			entries, series := webhookConfiguration(c).Webhooks, c.Leader().Metrics().Series("ipgate_admission_reachable")
			if len(entries)+len(series) > 0 {
				return fmt.Errorf("there are %d entries and %d series", len(entries), len(series))
			}
			return nil
		})
	})
}
