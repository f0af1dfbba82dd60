package migrate

import (
	"context"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
)

// emptyFirstPage holds every item back until the second page.
type emptyFirstPage struct{ client.Reader }

func (c emptyFirstPage) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	if (&client.ListOptions{}).ApplyOptions(opts).Continue == "" {
		list.SetContinue("next")
		return nil
	}
	return c.Reader.List(ctx, list)
}

func TestKubeIPIsFoundOnALaterPage(t *testing.T) {
	agent := &appsv1.DaemonSet{}
	agent.Namespace, agent.Name = "kube-system", "kubeip"
	agent.Spec.Template.Spec.Containers = []corev1.Container{{Name: "kubeip", Image: "doitintl/kubeip-agent"}}
	installs, err := findInCluster(t.Context(), emptyFirstPage{fake.NewClientBuilder().WithObjects(agent).Build()})
	if err != nil || len(installs) != 1 {
		t.Errorf("found %d installations: %v", len(installs), err)
	}
}
