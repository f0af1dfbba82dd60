package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	admissionregistrationv1beta1 "k8s.io/api/admissionregistration/v1beta1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ipgate/ipgate/api/v1alpha1"
	"github.com/ipgate/ipgate/e2e/internal/harness"
	"github.com/ipgate/ipgate/webhooks"
)

func admissionPolicy(c *harness.Cluster) (*admissionregistrationv1beta1.MutatingAdmissionPolicy, error) {
	policy := &admissionregistrationv1beta1.MutatingAdmissionPolicy{}
	return policy, c.Client.Get(c.Context(), client.ObjectKey{Name: webhooks.Name}, policy)
}

func TestAdmissionPolicy(t *testing.T) {
	options := withPolicy
	options.Flags = []string{"--leader-elect=false"}
	c := own(t, options)
	pool := c.NewPool(harness.GCE, 1)
	gatesWhileDown := func(t *testing.T, c *harness.Cluster) *harness.Node {
		c.Replicas()[0].Kill()
		node, outsider := pool.Join(), pool.Join(harness.NodeSpec{Outside: true})
		if !node.Gated() || outsider.Gated() {
			t.Errorf("gated: in the pool %t, outside it %t", node.Gated(), outsider.Gated())
		}
		node.Cordon()
		outsider.Cordon()
		wantGatedWhenLabelled(t, c, pool)
		wantKubeletUpdateAllowed(t, c, pool)
		return node
	}

	t.Run("beside the webhook", func(t *testing.T) {
		c := c.For(t)
		wantText(t, dropGate(t, c, pool.Join()), v1alpha1.LabelExempt)
		gatesWhileDown(t, c)
		r := c.StartReplica()
		c.AwaitMetric(1, "ipgate_admission_reachable")
		if log := r.Log(); strings.Contains(log, "Wrote admission policy") {
			t.Errorf("a new replica wrote what was settled:\n%s", log)
		}
		r.Stop()
	})

	t.Run("without the webhook", func(t *testing.T) {
		c := c.For(t)
		c.Install("manifests/overlays/policy-only-v1beta1")
		c.StartReplica()
		c.Await("the webhook entries are gone", func() error {
			if n := len(webhookConfiguration(c).Webhooks); n > 0 {
				return fmt.Errorf("there are %d", n)
			}
			return nil
		})
		dropGate(t, c, gatesWhileDown(t, c))
	})

	t.Run("ipgate's rights reach only nodes", func(t *testing.T) {
		c := c.For(t)
		ipgate := asIpgate(c)
		binding := &admissionregistrationv1beta1.MutatingAdmissionPolicyBinding{ObjectMeta: metav1.ObjectMeta{Name: webhooks.Name}}
		other := &admissionregistrationv1beta1.MutatingAdmissionPolicy{ObjectMeta: metav1.ObjectMeta{Name: "other"}}
		for _, err := range []error{
			ipgate.Patch(c.Context(), binding, client.Merge, client.DryRunAll),
			ipgate.Create(c.Context(), binding, client.DryRunAll),
			ipgate.Patch(c.Context(), other, client.Merge, client.DryRunAll),
			ipgate.Create(c.Context(), other, client.DryRunAll),
		} {
			if !apierrors.IsForbidden(err) {
				t.Errorf("a write beyond its one policy: %v", err)
			}
		}

		policy, err := admissionPolicy(c)
		c.Must(err)
		before := client.MergeFrom(policy.DeepCopy())
		policy.Spec.MatchConditions = nil
		policy.Spec.MatchConstraints.ResourceRules[0].Resources = []string{"nodes", "namespaces"}
		policy.Spec.Mutations[0].JSONPatch.Expression = `[JSONPatch{op: "add", path: "/metadata/annotations", value: {"widened": "true"}}]`
		c.Must(ipgate.Patch(c.Context(), policy, before))
		widened := func(object client.Object) bool {
			object.SetName("dry-run")
			c.Must(c.Client.Create(c.Context(), object, client.DryRunAll))
			return object.GetAnnotations()["widened"] != ""
		}
		c.Await("the widened policy is in force", func() error {
			if !widened(&corev1.Node{}) {
				return errors.New("a node came back unchanged")
			}
			return nil
		})
		if widened(&corev1.Namespace{}) {
			t.Error("the policy changed a namespace")
		}
	})

	t.Run("a changed or deleted policy is restored", func(t *testing.T) {
		c := c.For(t)
		c.StartReplica()
		pool.AwaitAdmission()
		c.Must(c.Client.Delete(c.Context(), &admissionregistrationv1beta1.MutatingAdmissionPolicy{ObjectMeta: metav1.ObjectMeta{Name: webhooks.Name}}))
		awaitPolicy(c, true)
	})

	t.Run("a bound node is opened", func(t *testing.T) {
		c.For(t).NewPool(harness.GCE, 1).JoinBound(1)
	})

	t.Run("the policy goes with its binding, and with the last pool", func(t *testing.T) {
		c := c.For(t)
		_, err := c.Kubectl(c.Context(), "", "delete", "mutatingadmissionpolicybinding", webhooks.Name)
		c.Must(err)
		awaitNotReady(pool, "apply a policy overlay")
		awaitPolicy(c, false)
		c.Install("manifests/overlays/policy-only-v1beta1")
		awaitPolicy(c, true)
		pool.Delete()
		awaitPolicy(c, false)
	})
}

func awaitPolicy(c *harness.Cluster, exists bool) {
	c.Await(fmt.Sprint("the policy's existence is ", exists), func() error {
		_, err := admissionPolicy(c)
		if c.Must(client.IgnoreNotFound(err)); (err == nil) != exists {
			return errors.New("it is not")
		}
		return nil
	})
}

func TestAdmissionPolicyNeedsAClusterThatServesIt(t *testing.T) {
	c := shared(t)
	result := c.Ipgate("", append([]string{"controller", "--admission=policy",
		"--metrics-bind-address=0", "--health-probe-bind-address=0", "--webhook-bind-address=127.0.0.1:1"}, c.CloudFlags()...)...)
	if result.Code == 0 {
		t.Errorf("it started: %s", result)
	}
	wantText(t, result.Stderr, "serves no MutatingAdmissionPolicy", "--admission=webhook")
}
