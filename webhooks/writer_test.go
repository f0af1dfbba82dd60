package webhooks

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/ipgate/ipgate/api/v1alpha1"
	"github.com/ipgate/ipgate/internal/install"
)

func poolWith(s v1alpha1.NodeSelector) *v1alpha1.AddressPool {
	return &v1alpha1.AddressPool{
		ObjectMeta: metav1.ObjectMeta{Name: "pool"},
		Spec: v1alpha1.AddressPoolSpec{
			NodeSelector: s,
			Cloud:        v1alpha1.Cloud{GCP: &v1alpha1.GCP{Project: "p", Region: "europe-west1"}},
			Addresses:    v1alpha1.AddressSelector{IPs: []v1alpha1.IP{"203.0.113.7"}},
		},
	}
}

func poolOf(name string, edits ...func(*v1alpha1.AddressPoolSpec)) *v1alpha1.AddressPool {
	pool := poolWith(v1alpha1.NodeSelector{MatchLabels: map[string]v1alpha1.LabelValue{"pool": v1alpha1.LabelValue(name)}})
	pool.Name = name
	for _, edit := range edits {
		edit(&pool.Spec)
	}
	return pool
}

func invalid(s *v1alpha1.AddressPoolSpec) { s.NodeSelector.MatchLabels["not a key"] = "x" }

func inMode(mode v1alpha1.Mode) func(*v1alpha1.AddressPoolSpec) {
	return func(s *v1alpha1.AddressPoolSpec) { s.Mode = mode }
}

// desk is a writer and the configuration that it keeps.
type desk struct {
	*writer
	t   *testing.T
	api client.Client
	// refusal, if set, is the answer to every update.
	refusal error
}

func newDesk(t *testing.T) *desk {
	d := &desk{t: t, api: fake.NewClientBuilder().WithObjects(&admissionregistrationv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: Name}}).Build()}
	d.restart()
	return d
}

func (d *desk) restart() {
	d.writer = &writer{store: &configuration{
		compiler: cel, namespace: "ipgate-system", cache: d.api, client: refusing{d.api, &d.refusal},
		bundle:  func([]admissionregistrationv1.MutatingWebhook) []byte { return []byte("ca") },
		written: func(bool) {},
	}}
}

type refusing struct {
	client.Writer
	err *error
}

func (r refusing) Update(ctx context.Context, obj client.Object, opts ...client.UpdateOption) error {
	if *r.err != nil {
		return *r.err
	}
	return r.Writer.Update(ctx, obj, opts...)
}

// pass syncs the pools, and returns the configuration.
func (d *desk) pass(pools ...*v1alpha1.AddressPool) *admissionregistrationv1.MutatingWebhookConfiguration {
	d.t.Helper()
	var list []v1alpha1.AddressPool
	for _, pool := range pools {
		list = append(list, *pool)
	}
	if err := d.sync(d.t.Context(), list); !errors.Is(err, d.refusal) {
		d.t.Fatal(err)
	}
	object := &admissionregistrationv1.MutatingWebhookConfiguration{}
	d.must(d.api.Get(d.t.Context(), client.ObjectKey{Name: Name}, object))
	return object
}

func (d *desk) must(err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatal(err)
	}
}

func (d *desk) wantUncovered(pool *v1alpha1.AddressPool, why string) {
	d.t.Helper()
	if err := d.covers(pool); err == nil || !strings.Contains(err.Error(), why) {
		d.t.Errorf("pool %s: got %v, want %q", pool.Name, err, why)
	}
}

func (d *desk) wantEntries(object *admissionregistrationv1.MutatingWebhookConfiguration, want ...string) {
	d.t.Helper()
	var got []string
	for _, w := range object.Webhooks {
		got = append(got, strings.TrimSuffix(w.Name, entrySuffix))
	}
	if !slices.Equal(got, want) {
		d.t.Fatalf("the entries are %v, want %v", got, want)
	}
}

func TestOnlyEnforcingPoolsHaveEntries(t *testing.T) {
	d := newDesk(t)
	lax := poolOf("b", func(s *v1alpha1.AddressPoolSpec) { s.FailurePolicy = v1alpha1.FailurePolicyIgnore })
	pools := []*v1alpha1.AddressPool{lax, poolOf("a"), poolOf("c", inMode(v1alpha1.ModeObserve))}
	d.wantUncovered(lax, "catch up")
	object := d.pass(pools...)
	d.wantEntries(object, "a", "b", probeEntry)
	if a, b := object.Webhooks[0], object.Webhooks[1]; *a.FailurePolicy != "Fail" || *b.FailurePolicy != "Ignore" || b.ObjectSelector.MatchLabels["pool"] != "b" {
		t.Errorf("the entries are %v and %v", &a, &b)
	}
	for _, pool := range pools {
		d.must(d.covers(pool))
	}

	// Withdrawal must work even for a pool that is broken.
	withdrawn := poolOf("a", inMode(v1alpha1.ModeWithdraw), invalid)
	d.wantUncovered(withdrawn, "catch up")
	d.wantEntries(d.pass(withdrawn))
	d.must(d.covers(withdrawn))
}

func TestSettledEntriesAreNotWritten(t *testing.T) {
	d := newDesk(t)
	before := d.pass(poolOf("a"), poolOf("b"))
	d.restart()
	if after := d.pass(poolOf("b"), poolOf("a")); after.ResourceVersion != before.ResourceVersion {
		t.Errorf("the configuration was written again:\n%s", cmp.Diff(before, after))
	}
	d.must(d.covers(poolOf("a", func(s *v1alpha1.AddressPoolSpec) { s.Handover = v1alpha1.HandoverNever })))
}

func TestInvalidPoolKeepsItsLastGoodEntry(t *testing.T) {
	for name, meanwhile := range map[string]func(*desk, *admissionregistrationv1.MutatingWebhookConfiguration){
		"across a restart": func(d *desk, _ *admissionregistrationv1.MutatingWebhookConfiguration) { d.restart() },
		"across a wipe": func(d *desk, object *admissionregistrationv1.MutatingWebhookConfiguration) {
			object.Webhooks = nil
			d.must(d.api.Update(d.t.Context(), object))
		},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDesk(t)
			good := d.pass(poolOf("a"))
			meanwhile(d, good.DeepCopy())

			broken, added, neverGood := poolOf("a", invalid), poolOf("b"), poolOf("c", invalid)
			object := d.pass(broken, added, neverGood)
			d.wantEntries(object, "a", "b", probeEntry)
			if diff := cmp.Diff(good.Webhooks[0], object.Webhooks[0]); diff != "" {
				t.Errorf("the entry changed:\n%s", diff)
			}
			d.wantUncovered(broken, "not a key")
			d.wantUncovered(neverGood, "not a key")
			d.must(d.covers(added))
		})
	}
}

func TestFailedWriteUncoversOnlyThePoolsThatNeededIt(t *testing.T) {
	d := newDesk(t)
	d.pass(poolOf("a"), poolOf("c"))
	d.refusal = errors.New("refused by a policy")
	withdrawn := poolOf("c", inMode(v1alpha1.ModeWithdraw))
	d.pass(poolOf("a"), poolOf("b"), withdrawn)
	d.must(d.covers(poolOf("a")))
	d.wantUncovered(poolOf("b"), "refused by a policy")
	d.wantUncovered(withdrawn, "refused by a policy")
}

func TestMissingConfigurationIsReported(t *testing.T) {
	d := newDesk(t)
	d.must(d.api.Delete(t.Context(), d.pass(poolOf("a"))))
	if err := d.sync(t.Context(), []v1alpha1.AddressPool{*poolOf("a")}); err == nil {
		t.Error("the pass will not be repeated")
	}
	d.wantUncovered(poolOf("a"), "apply the manifests again")
}

func TestPoolIsCoveredOnlyOnceTheWriteHasTakenEffect(t *testing.T) {
	d := newDesk(t)
	synctest.Test(t, func(*testing.T) {
		d.lag = install.PolicyLag
		d.pass(poolOf("a"))
		time.Sleep(install.PolicyLag)
		d.pass(poolOf("a"), poolOf("b"))
		d.pass(poolOf("a"), poolOf("b"))
		d.must(d.covers(poolOf("a")))
		d.wantUncovered(poolOf("b"), "catch up")
		time.Sleep(install.PolicyLag)
		d.must(d.covers(poolOf("b")))
	})
}

func TestPoolsThatDoNotFitDisturbNoOther(t *testing.T) {
	compile := (&configuration{compiler: cel}).compile
	var pools []v1alpha1.AddressPool
	for i := range 300 {
		pools = append(pools, *poolOf(fmt.Sprintf("pool-%03d", i)))
	}
	standing, _ := plan(pools[200:], nil, compile)
	want, refused := plan(pools, standing, compile)
	for name := range maps.Keys(standing) {
		if want[name].Expression == "" || refused[name] != nil {
			t.Fatalf("%s lost its place", name)
		}
	}
	if len(want) < 200 || len(refused) == 0 || len(want)+len(refused) != len(pools) || !errors.Is(refused["pool-199"], errFull) {
		t.Errorf("%d pools have an entry, and %d are refused", len(want), len(refused))
	}
}
