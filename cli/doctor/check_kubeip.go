package doctor

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ipgate/ipgate/cli/internal/cluster"
	"github.com/ipgate/ipgate/cli/internal/legacy"
	"github.com/ipgate/ipgate/internal/nodes"
	"github.com/ipgate/ipgate/internal/text"
)

// labelDaemonPod is on every pod that a DaemonSet made, and stays on an orphan.
const labelDaemonPod = "pod-template-generation"

func (f *facts) checkKubeIP() []finding {
	const c check = "kubeip"
	const guide = "Stop it in the order that docs/migrate-kubeip.md gives: simply deleting v2 detaches every address."
	var findings []finding
	for _, d := range f.deployments.value {
		if ptr.Deref(d.Spec.Replicas, 1) > 0 || d.Status.Replicas > 0 {
			findings = append(findings, c.found(problem, "Deployment %s/%s still runs KubeIP, which moves addresses too", d.Namespace, d.Name).fix(guide))
		}
	}
	for _, d := range f.daemonSets.value {
		switch s := d.Status; {
		case !runsKubeIP(d.Spec.Template.Spec):
		case s.DesiredNumberScheduled+s.CurrentNumberScheduled+s.NumberMisscheduled > 0:
			findings = append(findings, c.found(problem, "DaemonSet %s/%s still runs KubeIP, which moves addresses too", d.Namespace, d.Name).fix(guide))
		default:
			findings = append(findings, c.found(warning, "DaemonSet %s/%s has no pods, but would start KubeIP on a node that it selects", d.Namespace, d.Name).fix("Delete it."))
		}
	}
	if pods := f.agents.value; len(pods) > 0 {
		findings = append(findings, c.found(problem, "KubeIP, which moves addresses too, still runs with no DaemonSet: %s", text.Some(pods)).fix(guide))
	}
	for _, err := range []error{f.deployments.err, f.daemonSets.err, f.agents.err} {
		if err != nil {
			return append(findings, c.unanswered(err)...)
		}
	}
	return c.orElse(findings, "KubeIP is not running")
}

func runsKubeIP(pod corev1.PodSpec) bool {
	return slices.ContainsFunc(pod.Containers, func(c corev1.Container) bool { return legacy.KubeIP(c.Name, c.Image) })
}

// kubeIPDeployments pages, because a cluster can have many thousands of others.
func kubeIPDeployments(ctx context.Context, c *cluster.Cluster) ([]appsv1.Deployment, error) {
	var found []appsv1.Deployment
	for next := ""; ; {
		var page appsv1.DeploymentList
		if err := c.List(ctx, &page, client.Limit(500), client.Continue(next)); err != nil {
			return nil, fmt.Errorf("listing Deployments: %w", err)
		}
		found = append(found, slices.DeleteFunc(page.Items, func(d appsv1.Deployment) bool { return !runsKubeIP(d.Spec.Template.Spec) })...)
		if next = page.Continue; next == "" {
			return found, nil
		}
	}
}

// strayAgents finds what the safe way out of v2 leaves running for a time: it
// deletes the DaemonSet first, and orphans its pods.
func strayAgents(ctx context.Context, c *cluster.Cluster) ([]string, error) {
	var found []string
	for next := ""; ; {
		var page corev1.PodList
		if err := c.List(ctx, &page, client.HasLabels{labelDaemonPod}, client.Limit(500), client.Continue(next)); err != nil {
			return nil, fmt.Errorf("listing pods: %w", err)
		}
		for _, pod := range nodes.Workloads(page.Items) {
			if runsKubeIP(pod.Spec) {
				found = append(found, pod.Namespace+"/"+pod.Name)
			}
		}
		if next = page.Continue; next == "" {
			return found, nil
		}
	}
}
