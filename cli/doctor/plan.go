package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/ipgate/ipgate/api/v1alpha1"
	"github.com/ipgate/ipgate/cloud"
	"github.com/ipgate/ipgate/internal/nodes"
)

// action is what the controller would do with a node.
type action string

const (
	// keep: the node is bound already.
	keep action = "Keep"
	// adopt: its VM holds a pool address, so the cloud is not touched.
	adopt action = "Adopt"
	// swap: it gets a free address.
	swap action = "Swap"
	// wait: it stays gated until an address is free or its VM runs.
	wait action = "Wait"
	// leave: it stays open and unbound, as the pool or an administrator asks.
	leave action = "Leave"
	// refuse: ipgate cannot serve it.
	refuse action = "Refuse"
	// unknown: its VM could not be read.
	unknown action = "Unknown"
)

// step is the plan for one node.
type step struct {
	Node   string `json:"node"`
	Pool   string `json:"pool"`
	Action action `json:"action"`
	// Addresses are those that the VM has now.
	Addresses []netip.Addr `json:"addresses"`
	Detail    string       `json:"detail"`

	// short means that no address is left for the node, now or when it is replaced.
	short bool
	// donor means that the node is draining or stopped, and will give its address up.
	donor bool
}

// planner hands out a pool's free addresses, as the controller would.
type planner struct {
	*facts
	*subject

	free     []cloud.Address
	reserved map[netip.Addr]cloud.Address
	entries  map[netip.Addr]*v1alpha1.StaticAddress
	wasBound map[types.UID]bool
	// lost holds the names under which a tenure has ended.
	lost map[string]bool
}

// plan returns a step for each of the pool's nodes, by name.
func (f *facts) plan(s *subject) []step {
	if !s.listed() {
		return nil
	}
	p := planner{facts: f, subject: s, reserved: map[netip.Addr]cloud.Address{}, entries: map[netip.Addr]*v1alpha1.StaticAddress{}, wasBound: map[types.UID]bool{}, lost: map[string]bool{}}
	for _, a := range s.region.value {
		p.reserved[a.IP] = a
	}
	for i := range f.ledger {
		p.entries[f.ledger[i].Spec.Address.Addr()] = &f.ledger[i]
		for _, past := range f.ledger[i].Status.History {
			p.wasBound[past.NodeUID], p.lost[past.Node] = true, true
		}
	}
	// A listing can lag behind the VMs.
	held := map[netip.Addr]bool{}
	for _, m := range s.members {
		held[m.vm.value.IPv4.IP], held[m.vm.value.IPv6.IP] = true, true
	}
	p.free = slices.DeleteFunc(s.addresses(), func(a cloud.Address) bool { return a.Holder != "" || held[a.IP] || !p.handsOut(a) })

	queue := slices.Clone(s.members)
	slices.SortStableFunc(queue, func(a, b member) int {
		return cmp.Or(cmp.Compare(p.rank(a), p.rank(b)), f.gate.Since(a.Node).Compare(f.gate.Since(b.Node)))
	})
	steps := make([]step, 0, len(queue))
	for _, m := range queue {
		st := step{Node: m.Name, Pool: s.Name, Addresses: []netip.Addr{}}
		for _, family := range s.Spec.Families() {
			if ip := m.vm.value.Slot(family).IP; ip.IsValid() {
				st.Addresses = append(st.Addresses, ip)
			}
		}
		st.Action, st.Detail = p.decide(m, &st)
		steps = append(steps, st)
	}
	slices.SortFunc(steps, func(a, b step) int { return cmp.Compare(a.Node, b.Node) })
	return steps
}

// handsOut reports whether the pool would give the address to a node, were it free.
func (p *planner) handsOut(a cloud.Address) bool {
	return a.Unusable == "" && p.SelectsAddress(a.IP, a.Labels) && len(p.rivalsForAddress(p.subject, a)) == 0
}

// rank puts nodes that lost an address first, and those that take pods without
// one last. Before those come the nodes that have yet to be gated.
func (p *planner) rank(m member) int {
	switch {
	case p.existing(m) && p.Spec.ExistingNodes != v1alpha1.ExistingNodesGate || nodes.Overflowed(m.Node):
		return 3
	case p.lost[m.Name]:
		return 0
	case !p.gate.Closed(m.Node):
		return 2
	}
	return 1
}

// decide sets the step's flags, and returns its action and detail.
func (p *planner) decide(m member, st *step) (action, string) {
	vm := m.vm.value
	switch err := m.vm.err; {
	case nodes.Exempt(m.Node) && !p.holdsAll(vm):
		return leave, "is exempt"
	case m.Spec.ProviderID == "":
		return wait, "has no provider ID yet"
	case errors.Is(err, cloud.ErrUnsupported):
		return refuse, err.Error()
	case errors.Is(err, cloud.ErrNotFound):
		return wait, "its VM does not exist"
	case err != nil:
		return unknown, err.Error()
	}
	var missing []v1alpha1.IPFamily
	recorded, wanted := true, true
	for _, family := range p.Spec.Families() {
		slot := vm.Slot(family)
		address, static := p.reserved[slot.IP]
		entry := p.entries[slot.IP]
		wanted = wanted && static && p.handsOut(address)
		switch {
		case entry != nil && entry.Status.Phase == v1alpha1.PhaseBound && entry.Status.Claim != nil && entry.Status.Claim.NodeUID == m.UID:
		case static && address.Unusable == "" && p.SelectsAddress(address.IP, address.Labels):
			recorded = false
		case static:
			return refuse, fmt.Sprintf("holds the static address %s, which is not in the pool and is never replaced", slot.IP)
		case slot.Unsupported != "":
			return refuse, slot.Unsupported
		case nodes.PodsUse(m.Node, slot.IP):
			return refuse, "its pods take their addresses from the VM's IPv6 range, so a swap would cut them off"
		default:
			missing = append(missing, family)
		}
	}
	handsOver := nodes.Draining(m.Node) && p.Spec.Handover != v1alpha1.HandoverNever
	st.donor = wanted && (handsOver && !nodes.Exempt(m.Node) || vm.State == cloud.Stopped && !nodes.Ready(m.Node))
	switch rivals := p.rivalsForNode(p.subject, m.Node); {
	case len(missing) == 0 && recorded:
		return keep, "is bound"
	case len(missing) == 0:
		return adopt, "holds a pool address already, so nothing is cut"
	case len(rivals) > 0:
		return refuse, "is also selected by pool " + strings.Join(rivals, ", ")
	case vm.State != cloud.Running:
		return p.idle(m), "its VM is not running"
	// A cordon does not spare a node from a roll while it runs workloads.
	case handsOver && !p.rolled(m):
		return p.idle(m), "is cordoned or being removed, so once it is empty it claims no address"
	}
	st.short = !p.take(vm, missing)
	return p.serve(m, st.short)
}

func (p *planner) holdsAll(vm cloud.Instance) bool {
	return !slices.ContainsFunc(p.Spec.Families(), func(family v1alpha1.IPFamily) bool {
		address, static := p.reserved[vm.Slot(family).IP]
		return !static || !p.SelectsAddress(address.IP, address.Labels)
	})
}

// senior reports whether the node was never bound and is older than the pool,
// and so may run workloads even if it is gated now.
func (p *planner) senior(m member) bool { return !p.wasBound[m.UID] && p.older(m) }

func (p *planner) existing(m member) bool { return p.senior(m) && !p.gate.Closed(m.Node) }

func (p *planner) rolled(m member) bool {
	return p.senior(m) && p.Spec.ExistingNodes == v1alpha1.ExistingNodesRolling
}

// idle is the action for a node that gets no address for now.
func (p *planner) idle(m member) action {
	if p.existing(m) && p.Spec.ExistingNodes != v1alpha1.ExistingNodesGate {
		return leave
	}
	return wait
}

// serve decides for a running node that lacks an address.
func (p *planner) serve(m member, short bool) (action, string) {
	existing, mode := p.existing(m), cmp.Or(p.Spec.ExistingNodes, v1alpha1.ExistingNodesLeave)
	switch {
	case nodes.Overflowed(m.Node) && !p.gate.Closed(m.Node):
		return leave, "overflowed, and is never swapped under its workloads"
	case existing && mode == v1alpha1.ExistingNodesLeave:
		return leave, "is older than the pool, and stays open with no pool address (existingNodes: Leave)"
	case short && existing && mode == v1alpha1.ExistingNodesRolling:
		return wait, "no address is free, so it stays open and unbound (existingNodes: Rolling)"
	case short && p.Spec.WhenExhausted == v1alpha1.WhenExhaustedOverflow:
		return leave, "no address is free, so it runs without one (whenExhausted: Overflow)"
	case short:
		return wait, "no address is free, so it is gated until one is"
	case existing && mode == v1alpha1.ExistingNodesGate:
		return swap, "is gated now, and swapped once it runs no workloads (existingNodes: Gate)"
	case p.rolled(m):
		return swap, "is swapped under its workloads, whose connections break (existingNodes: Rolling)"
	case p.senior(m):
		return swap, "is older than the pool, and is swapped once it runs no workloads"
	case p.wasBound[m.UID]:
		return swap, "lost its address, so it is gated and swapped under any workloads"
	}
	return swap, "gets a free address once it has bootstrapped"
}

// take removes one free address of each family, or none at all.
func (p *planner) take(vm cloud.Instance, families []v1alpha1.IPFamily) bool {
	left := slices.Clone(p.free)
	for _, family := range families {
		i := slices.IndexFunc(left, func(a cloud.Address) bool { return fits(a, vm, family) })
		if i < 0 {
			return false
		}
		left = slices.Delete(left, i, i+1)
	}
	p.free = left
	return true
}
