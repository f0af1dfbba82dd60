package release

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/ipgate/ipgate/api/v1alpha1"
	"github.com/ipgate/ipgate/cli/internal/clitest"
	"github.com/ipgate/ipgate/cli/internal/cluster"
)

type edit = func(*v1alpha1.StaticAddress)

func entry(edits ...edit) *v1alpha1.StaticAddress {
	return new(clitest.Entry("203.0.113.7", "a", edits...))
}

func asked(e *v1alpha1.StaticAddress) {
	metav1.SetMetaDataAnnotation(&e.ObjectMeta, v1alpha1.AnnotationRelease, "id-n1")
}

func TestRefusal(t *testing.T) {
	orphan, bound := entry(clitest.Held(v1alpha1.PhaseOrphaned, "n1")), entry(clitest.Held(v1alpha1.PhaseBound, "n1"))
	node := new(clitest.Node("n1", "a"))
	app := corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"}}
	daemon := corev1.Pod{ObjectMeta: metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{{Kind: "DaemonSet", Controller: new(true)}}}}
	observing := clitest.Pool("a", func(p *v1alpha1.AddressPool) { p.Spec.Mode = v1alpha1.ModeObserve })
	pools := []v1alpha1.AddressPool{clitest.Pool("a")}
	invalid := clitest.Pool("a", func(p *v1alpha1.AddressPool) { p.Spec.NodeSelector.MatchLabels["not a key"] = "x" })
	exempt := new(clitest.Node("n1", "a", func(n *corev1.Node) { n.Labels[v1alpha1.LabelExempt] = "true" }))
	cordoned := new(clitest.Node("n1", "", func(n *corev1.Node) { n.Spec.Unschedulable = true }))
	gated := new(clitest.Node("n1", "", clitest.Gated(time.Minute)))
	for name, c := range map[string]struct {
		facts
		want string
	}{
		"an orphan goes, even with its pool gone": {facts{entry: orphan}, ""},
		"so does a node with only daemons":        {facts{entry: bound, node: node, pools: pools, pods: []corev1.Pod{daemon}}, ""},
		"an exempt node needs a cordon":           {facts{entry: bound, node: exempt, pools: pools}, "kubectl cordon n1"},
		"so does one outside every pool":          {facts{entry: bound, node: node}, "kubectl cordon n1"},
		"an invalid pool may still gate":          {facts{entry: bound, node: node, pools: []v1alpha1.AddressPool{invalid}}, ""},
		"a cordon is enough":                      {facts{entry: bound, node: cordoned}, ""},
		"as is a gate that still stands":          {facts{entry: bound, node: gated, gate: clitest.Gate}, ""},
		"workloads keep it":                       {facts{entry: bound, node: node, pods: []corev1.Pod{daemon, app}}, "runs workloads (shop/web)"},
		"even those of a deleted Node":            {facts{entry: orphan, pods: []corev1.Pod{app}}, "may still run workloads"},
		"a foreign holder keeps it":               {facts{entry: entry(clitest.Foreign("nat-1"))}, "held by nat-1"},
		"a swap is not interrupted":               {facts{entry: entry(clitest.Held(v1alpha1.PhaseSwapping, "n1"))}, "being bound"},
		"an unreserved address would be lost":     {facts{entry: entry(clitest.Held(v1alpha1.PhaseOrphaned, "n1"), clitest.Restricted(v1alpha1.RestrictionUnreserved))}, "for good"},
		"a dry run moves nothing":                 {facts{entry: orphan, pools: []v1alpha1.AddressPool{observing}}, "mode Observe"},
		"nobody would answer":                     {facts{entry: orphan, controller: cluster.Controller{State: cluster.Stopped}}, "no controller"},
	} {
		t.Run(name, func(t *testing.T) { clitest.WantError(t, c.refusal(), c.want) })
	}
}

func TestDescribeWarnsThatAnUncordonedNodeAsksAgain(t *testing.T) {
	for _, cordoned := range []bool{false, true} {
		f := facts{entry: entry(clitest.Held(v1alpha1.PhaseBound, "n1")), node: new(clitest.Node("n1", "a")), pools: []v1alpha1.AddressPool{clitest.Pool("a")}}
		f.node.Spec.Unschedulable = cordoned
		if text := strings.Join(f.describe(), "\n"); strings.Contains(text, "ask for an address again") == cordoned {
			t.Errorf("cordoned is %t:\n%s", cordoned, text)
		}
	}
}

func TestUnansweredRequestIsTakenBack(t *testing.T) {
	scheme := runtime.NewScheme()
	if err := v1alpha1.AddToScheme(scheme); err != nil {
		t.Fatal(err)
	}
	for phase, want := range map[v1alpha1.Phase]string{v1alpha1.PhaseOrphaned: "taken back", v1alpha1.PhaseReleasing: "will go on"} {
		stored := entry(clitest.Held(phase, "n1"), asked)
		c := &cluster.Cluster{Client: fake.NewClientBuilder().WithScheme(scheme).WithObjects(stored).Build()}
		clitest.WantError(t, await(t.Context(), c, stored, time.Millisecond), want)
		clitest.WantError(t, c.Get(t.Context(), client.ObjectKeyFromObject(stored), stored), "")
		if stands := metav1.HasAnnotation(stored.ObjectMeta, v1alpha1.AnnotationRelease); stands != (phase == v1alpha1.PhaseReleasing) {
			t.Errorf("in the phase %s, the request stands: %t", phase, stands)
		}
	}
}

func TestProgress(t *testing.T) {
	held := clitest.Held(v1alpha1.PhaseBound, "n1")
	ended := func(ago time.Duration) edit {
		return func(e *v1alpha1.StaticAddress) {
			e.Status.History = append(e.Status.History, v1alpha1.Tenure{Holder: clitest.Holder("n1"), To: clitest.Ago(ago)})
		}
	}
	earlier := ended(time.Hour)
	for name, c := range map[string]struct {
		now  *v1alpha1.StaticAddress
		want outcome
	}{
		"nothing has happened":           {entry(earlier, held, asked), pending},
		"the controller has begun":       {entry(earlier, clitest.Held(v1alpha1.PhaseReleasing, "n1")), underWay},
		"the address is free":            {entry(earlier, ended(0)), released},
		"a waiting node has it":          {entry(earlier, clitest.Held(v1alpha1.PhaseClaimed, "n2")), released},
		"the same VM has it once more":   {entry(earlier, ended(0), held), released},
		"the entry went with the holder": {&v1alpha1.StaticAddress{}, released},
		"the request was dropped":        {entry(earlier, held), refused},
	} {
		if got := progress(entry(earlier, held), c.now); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func TestADeletedEntryIsNoRelease(t *testing.T) {
	before := entry(clitest.Held(v1alpha1.PhaseOrphaned, "n1"), func(e *v1alpha1.StaticAddress) { e.UID = "first" })
	rebuilt := entry(clitest.Foreign("vm/n1"), func(e *v1alpha1.StaticAddress) { e.UID = "second" })
	for name, now := range map[string]*v1alpha1.StaticAddress{"gone": {}, "rebuilt": rebuilt} {
		if got := progress(before, now); got != forgotten {
			t.Errorf("%s: got the outcome %d, want %d", name, got, forgotten)
		}
	}
}
