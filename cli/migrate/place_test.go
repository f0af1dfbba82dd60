package migrate

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ipgate/ipgate/cli/internal/kube"
	"github.com/ipgate/ipgate/cli/internal/place"
	"github.com/ipgate/ipgate/cli/migrate/internal/kubeip"
)

func TestTheNodesSayWhereAPoolIs(t *testing.T) {
	const onGCP, onAWS = filterA, "FILTER=Name=tag:a,Values=x"
	for name, tc := range map[string]struct {
		filter string
		flags  place.Place
		// nodes are each a role and a provider ID.
		nodes []string
		want  string
	}{
		"several zones":       {onGCP, place.Place{}, []string{"edge gce://acme/us-east1-b/a", "edge gce://acme/us-east1-c/b", "edge "}, "acme us-east1"},
		"selected nodes win":  {onGCP, place.Place{}, []string{"db gce://other/us-east4-b/a", "edge gce://acme/us-east1-c/b"}, "acme us-east1"},
		"scaled to zero":      {onGCP, place.Place{}, []string{"db gce://example.com:acme/us-east4-b/a"}, "example.com:acme us-east4"},
		"two projects":        {onGCP, place.Place{}, []string{"edge gce://acme/us-east1-b/a", "edge gce://other/us-east1-b/b"}, "more than one place"},
		"a flag chooses":      {onGCP, place.Place{Project: "other"}, []string{"edge gce://acme/us-east1-b/a", "edge gce://other/us-east4-b/b"}, "other us-east4"},
		"another cloud":       {onGCP, place.Place{}, []string{"edge aws:///eu-west-1a/i-1"}, "pass --project and --region"},
		"a zone and a Local":  {onAWS, place.Place{}, []string{"edge aws:///us-west-2a/i-1", "edge aws:///us-west-2-lax-1a/i-2"}, "us-west-2"},
		"a government region": {onAWS, place.Place{Project: "111122223333"}, []string{"edge aws:///us-gov-west-1b/i-1"}, "us-gov-west-1"},
	} {
		t.Run(name, func(t *testing.T) {
			var nodes []corev1.Node
			for _, node := range tc.nodes {
				role, id, _ := strings.Cut(node, " ")
				nodes = append(nodes, corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"role": role}}, Spec: corev1.NodeSpec{ProviderID: id}})
			}
			docs, err := kube.Parse(name, []byte(agent(env(tc.filter))))
			if err != nil {
				t.Fatal(err)
			}
			installs, err := kubeip.Find(docs, nil)
			if err != nil {
				t.Fatal(err)
			}
			var got string
			switch pools, err := kubeip.Translate(installs, tc.flags, nodes); {
			case err != nil && strings.Contains(err.Error(), tc.want):
				got = tc.want
			case err != nil:
				t.Fatal(err)
			case pools[0].Spec.AWS != nil:
				got = pools[0].Spec.AWS.Region
			default:
				got = pools[0].Spec.GCP.Project + " " + pools[0].Spec.GCP.Region
			}
			if got != tc.want {
				t.Errorf("got %q, want %q", got, tc.want)
			}
		})
	}
}
