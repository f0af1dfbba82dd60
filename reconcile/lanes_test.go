package reconcile

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/ipgate/ipgate/api/v1alpha1"
	"github.com/ipgate/ipgate/internal/nodes"
	"github.com/ipgate/ipgate/reconcile/internal/job"
)

func withFourNodes(t *testing.T) *cluster {
	t.Helper()
	gate := nodes.Gate(v1alpha1.DefaultTaintKey)
	api := &cluster{nodes: cache.NewStore(cache.MetaNamespaceKeyFunc), gate: gate}
	for name, taints := range map[string][]corev1.Taint{"gated-1": {gate.Taint()}, "gated-2": {gate.Taint()}, "open-1": nil, "open-2": nil} {
		node := &corev1.Node{Spec: corev1.NodeSpec{Taints: taints}}
		node.Name = name
		if err := api.nodes.Add(node); err != nil {
			t.Fatal(err)
		}
	}
	return api
}

func TestAGateThatMayCloseGoesBeforeThoseThatMayOpen(t *testing.T) {
	queues := newQueues(withFourNodes(t))
	for _, queue := range queues {
		defer queue.ShutDown()
	}
	for _, name := range []string{"gated-1", "open-1", "deleted", "gated-2", "open-2", "open-1"} {
		queues[job.Gate].Add(name)
	}
	var got []string
	for queues[job.Gate].Len() > 0 {
		name, _ := queues[job.Gate].Get()
		got = append(got, name)
	}
	if diff := cmp.Diff([]string{"open-1", "open-2", "gated-1", "deleted", "gated-2"}, got); diff != "" {
		t.Errorf("order (-want +got):\n%s", diff)
	}
}
