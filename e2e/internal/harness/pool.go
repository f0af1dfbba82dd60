package harness

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ipgate/ipgate/api/v1alpha1"
	"github.com/ipgate/ipgate/cloud/cloudtest"
	"github.com/ipgate/ipgate/e2e/internal/kube"
	"github.com/ipgate/ipgate/e2e/internal/promise"
)

// Flavour is a cloud and the families that a pool binds on it.
type Flavour string

// The flavours.
const (
	GCE          Flavour = "gce"
	GCEIPv6      Flavour = "gce-ipv6"
	GCEDualStack Flavour = "gce-dual"
	AWS          Flavour = "aws"
)

// Flavours lists them all.
var Flavours = []Flavour{GCE, GCEIPv6, GCEDualStack, AWS}

// Families are those of a pool of this flavour.
func (f Flavour) Families() []v1alpha1.IPFamily {
	switch f {
	case GCEIPv6:
		return []v1alpha1.IPFamily{v1alpha1.IPv6}
	case GCEDualStack:
		return []v1alpha1.IPFamily{v1alpha1.IPv4, v1alpha1.IPv6}
	}
	return []v1alpha1.IPFamily{v1alpha1.IPv4}
}

// A pool selects the nodes and the addresses that have these labels, with its name as the value.
const (
	NodeLabel    = "example.com/node-pool"
	AddressLabel = "ipgate"
)

// Pool is an AddressPool with its region, nodes and workloads.
type Pool struct {
	Name    string
	Flavour Flavour
	// Region is the pool's part of the emulator: its VMs, faults and journal.
	Region *cloudtest.Region
	// Spec is what Apply last wrote, or will write. It starts with settleSeconds: 0.
	Spec v1alpha1.AddressPoolSpec

	c      *Cluster
	site   *site
	serial atomic.Int32
}

// Draft describes a pool. Every field is optional.
type Draft struct {
	Flavour Flavour
	// Name defaults to one made from the test's, and unique in the cluster.
	Name string
	// Cloud defaults to a region that nothing else uses. Give another pool's
	// Spec.Cloud to share its region.
	Cloud v1alpha1.Cloud
}

// NewPool reserves addresses for so many nodes, and applies a pool with the edits.
func (c *Cluster) NewPool(flavour Flavour, nodes int, edits ...func(*v1alpha1.AddressPoolSpec)) *Pool {
	c.t.Helper()
	p := c.DraftPool(Draft{Flavour: flavour})
	p.Reserve(nodes)
	p.Apply(edits...)
	return p
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// DraftPool prepares a pool and does not apply it, so nodes and addresses can come first.
func (c *Cluster) DraftPool(draft Draft) *Pool {
	test := notInName.ReplaceAllString(strings.ToLower(strings.TrimPrefix(c.t.Name(), "Test")), "-")
	p := &Pool{
		c: c, Flavour: cmp.Or(draft.Flavour, GCE),
		Name: cmp.Or(draft.Name, fmt.Sprintf("%s-%03d", strings.Trim(test[:min(len(test), 30)], "-"), c.pools.Add(1))),
	}
	emulator := c.gce
	if p.Flavour == AWS {
		emulator = c.aws
	}
	if draft.Cloud.Name() == "" {
		p.Region = emulator.NewRegion()
	} else {
		p.Region = emulator.Region(draft.Cloud)
	}
	p.Spec = v1alpha1.AddressPoolSpec{
		NodeSelector: v1alpha1.NodeSelector{MatchLabels: map[string]v1alpha1.LabelValue{NodeLabel: v1alpha1.LabelValue(p.Name)}},
		Addresses:    v1alpha1.AddressSelector{MatchLabels: map[string]v1alpha1.LabelValue{AddressLabel: v1alpha1.LabelValue(p.Name)}},
		Cloud:        p.Region.Block(),
		IPFamilies:   p.Flavour.Families(),
		Bootstrap:    v1alpha1.Bootstrap{SettleSeconds: new(int32(0))},
	}
	p.site = c.siteOf(p)
	return p
}

// Reserve reserves addresses of the pool for so many nodes: one of each family
// for each, node by node.
func (p *Pool) Reserve(nodes int) []netip.Addr {
	var ips []netip.Addr
	for range nodes {
		for _, family := range p.Flavour.Families() {
			ips = append(ips, p.ReserveAddress(cloudtest.AddressSpec{Family: family}))
		}
	}
	return ips
}

// ReserveAddress reserves one address, with the pool's label unless spec has
// labels. Unlike Region.Reserve, it keeps the two clouds' IPs apart, as the ledger needs.
func (p *Pool) ReserveAddress(spec cloudtest.AddressSpec) netip.Addr {
	if spec.Labels == nil {
		spec.Labels = map[string]string{AddressLabel: p.Name}
	}
	if p.Flavour == AWS && !spec.IP.IsValid() {
		n := p.c.awsIPs.Add(1)
		if spec.IP = netip.AddrFrom4([4]byte{192, 0, 2, byte(n)}); n > 254 {
			spec.IP = netip.AddrFrom4([4]byte{198, 18, 128 + byte(n>>8), byte(n)})
		}
	}
	return p.Region.Reserve(spec).IP
}

// Write edits Spec and creates or updates the pool. It does not wait.
func (p *Pool) Write(edits ...func(*v1alpha1.AddressPoolSpec)) error {
	for _, edit := range edits {
		edit(&p.Spec)
	}
	pool, err := p.stored()
	if err != nil {
		return p.c.Client.Create(p.c.ctx, &v1alpha1.AddressPool{ObjectMeta: metav1.ObjectMeta{Name: p.Name}, Spec: *p.Spec.DeepCopy()})
	}
	patch := client.MergeFrom(pool.DeepCopy())
	p.Spec.DeepCopyInto(&pool.Spec)
	return p.c.Client.Patch(p.c.ctx, pool, patch)
}

// Apply is Write, and then waits until the controller has seen it. An enforcing
// pool must turn Ready, and be gating new nodes.
func (p *Pool) Apply(edits ...func(*v1alpha1.AddressPoolSpec)) {
	p.c.t.Helper()
	p.c.Must(p.Write(edits...))
	p.Await("is seen", func(pool *v1alpha1.AddressPool) bool {
		return pool.Status.ObservedGeneration == pool.Generation &&
			(!pool.Spec.Enforced() || meta.IsStatusConditionTrue(pool.Status.Conditions, v1alpha1.ConditionReady))
	})
	if p.Spec.Enforced() {
		p.AwaitAdmission()
	}
}

// AwaitAdmission waits until the dry run of a new node of the pool comes back gated.
func (p *Pool) AwaitAdmission() {
	p.c.t.Helper()
	p.c.Await("admission gates the nodes of "+p.Name, func() error {
		return p.c.ProbeGate(p.nodeLabels())
	})
}

// ErrUngated means that a new Node would be admitted without the gate.
var ErrUngated = errors.New("a dry run came back ungated")

// ProbeGate makes a dry run of a new Node with these labels. It returns nil if
// that comes back gated, and otherwise ErrUngated or the server's refusal.
func (c *Cluster) ProbeGate(labels map[string]string) error {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "dry-run", Labels: labels}}
	if err := c.Client.Create(c.ctx, node, client.DryRunAll); err != nil || c.Gate.Closed(node) {
		return err
	}
	return ErrUngated
}

// nodeLabels are those that put a node in the pool.
func (p *Pool) nodeLabels() map[string]string {
	labels := map[string]string{NodeLabel: p.Name}
	for key, value := range p.Spec.NodeSelector.MatchLabels {
		labels[key] = string(value)
	}
	for _, term := range p.Spec.NodeSelector.MatchExpressions {
		switch term.Operator {
		case v1alpha1.OpIn:
			labels[term.Key] = string(term.Values[0])
		case v1alpha1.OpExists:
			labels[term.Key] = cmp.Or(labels[term.Key], "true")
		}
	}
	return labels
}

// Delete deletes the AddressPool alone, and waits until it is gone.
func (p *Pool) Delete() {
	p.c.t.Helper()
	p.c.Must(p.c.Client.Delete(p.c.ctx, p.Get()))
	p.c.Await("pool "+p.Name+" is gone", func() error {
		if _, err := p.stored(); err == nil {
			return errors.New("it exists")
		}
		return nil
	})
}

func (p *Pool) stored() (*v1alpha1.AddressPool, error) {
	return kube.StoredOne[*v1alpha1.AddressPool](p.c.ControlPlane, kube.Pools, p.Name)
}

// Get returns the AddressPool as it is now.
func (p *Pool) Get() *v1alpha1.AddressPool {
	p.c.t.Helper()
	pool, err := p.stored()
	p.c.Must(err)
	return pool
}

// Await waits until the AddressPool meets a condition, and returns it.
func (p *Pool) Await(what string, met func(*v1alpha1.AddressPool) bool) (pool *v1alpha1.AddressPool) {
	p.c.t.Helper()
	p.c.Await("pool "+p.Name+" "+what, func() (err error) {
		if pool, err = p.stored(); err == nil && !met(pool) {
			err = fmt.Errorf("its status is %+v", pool.Status)
		}
		return err
	})
	return pool
}

// AwaitReason waits until Ready or Degraded, whichever is named, has a reason, and returns it.
func (p *Pool) AwaitReason(kind string, reason v1alpha1.Reason) (condition *metav1.Condition) {
	p.c.t.Helper()
	p.Await(fmt.Sprintf("has %s with reason %s", kind, reason), func(pool *v1alpha1.AddressPool) bool {
		condition = meta.FindStatusCondition(pool.Status.Conditions, kind)
		return condition != nil && condition.Reason == string(reason)
	})
	return condition
}

// AwaitResyncs waits until the controller has listed the region n more times.
// Two show that it has seen the cloud as it is now, and done with what it saw.
func (p *Pool) AwaitResyncs(n int) {
	p.c.t.Helper()
	want := len(p.Region.Calls(cloudtest.OpListAddresses)) + n
	p.c.Await("the region of "+p.Name+" is listed again", func() error {
		if got := len(p.Region.Calls(cloudtest.OpListAddresses)); got < want {
			return fmt.Errorf("%d listings are missing", want-got)
		}
		return nil
	})
}

// LeaveFirstSecond waits until what is created next is newer than the pool by any rounding.
func (p *Pool) LeaveFirstSecond() {
	p.c.t.Helper()
	since := p.Get().Status.Selector.Since.Time
	p.c.Await("the pool's first second is over", func() error {
		if !time.Now().Truncate(time.Second).After(since) {
			return fmt.Errorf("it began at %s", since)
		}
		return nil
	})
}

// Ledger returns the pool's entries, in order of name.
func (p *Pool) Ledger() []*v1alpha1.StaticAddress {
	p.c.t.Helper()
	entries := []*v1alpha1.StaticAddress{}
	for _, ip := range p.site.ips() {
		if entry, err := p.c.entry(ip); err == nil && entry.Spec.Pool == p.Name {
			entries = append(entries, entry)
		}
	}
	slices.SortFunc(entries, func(a, b *v1alpha1.StaticAddress) int { return cmp.Compare(a.Name, b.Name) })
	return entries
}

func (c *Cluster) entry(ip netip.Addr) (*v1alpha1.StaticAddress, error) {
	return kube.StoredOne[*v1alpha1.StaticAddress](c.ControlPlane, kube.Addresses, v1alpha1.AddressName(ip))
}

// AwaitPhase waits until an address's ledger entry is in a phase, and returns it.
func (p *Pool) AwaitPhase(ip netip.Addr, phase v1alpha1.Phase) (entry *v1alpha1.StaticAddress) {
	p.c.t.Helper()
	p.c.Await(fmt.Sprintf("%s is %s", ip, phase), func() (err error) {
		if entry, err = p.c.entry(ip); err == nil && entry.Status.Phase != phase {
			err = fmt.Errorf("it is %s", entry.Status.Phase)
		}
		return err
	})
	return entry
}

// Writes returns the calls that tried to change the region.
func (p *Pool) Writes() []cloudtest.Call { return p.Region.Calls(cloudtest.Writes...) }

// Excuse lets any node of the region break a promise, for a documented reason.
// What a pool opts into (Ignore, Overflow, Observe, Withdraw) and exempt nodes need no excuse.
func (p *Pool) Excuse(broken promise.Promise, why string) { p.site.excuse(p.c, broken, "", why) }

// Violations returns the promises broken so far in the pool's region, excused or not.
func (p *Pool) Violations() []promise.Violation {
	p.c.t.Helper()
	violations, err := p.site.audit.Violations(p.c.ctx)
	p.c.Must(err)
	return violations
}
