package pools

import (
	"context"
	"errors"
	"reflect"
	"slices"

	"github.com/ipgate/ipgate/api/v1alpha1"
	"github.com/ipgate/ipgate/cloud"
	"github.com/ipgate/ipgate/reconcile/internal/board"
	"github.com/ipgate/ipgate/reconcile/internal/job"
	"github.com/ipgate/ipgate/reconcile/internal/ledger"
)

// enter brings the entries that a pool has or selects in line with a listing.
// Only a listing that is news is checked against the cloud.
func (k *Keeper) enter(ctx context.Context, name, home string, provider cloud.Provider, listing *board.Listing, news bool) error {
	pool, neighbours := k.Board.Pool(name), k.neighbours(name, home)
	var failure error
	if news {
		failure = k.Ledger.RefreshUnwatched(ctx, name)
	}
	write := func(f finding) {
		if err := k.write(ctx, f); failure == nil {
			failure = err
		}
	}
	for i := range listing.Addresses {
		address := &listing.Addresses[i]
		e, changed := k.Ledger.Get(v1alpha1.AddressName(address.IP))
		if (pool == nil || !pool.Takes(*address)) && (e == nil || e.Spec.Pool != name) {
			continue
		}
		f := k.finding(e, address, board.Select(neighbours, func(p *board.Pool) bool { return p.Takes(*address) }))
		f.stale = changed > listing.Revision
		write(f)
		if news && !f.stale && suspicious(e, address) {
			k.suspect(e)
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}

	partial := false
	for _, e := range k.Ledger.InPool(name) {
		if _, listed := listing.Find(ledger.IP(e)); listed {
			continue
		}
		if _, changed := k.Ledger.Get(e.Name); changed > listing.Revision && pool != nil {
			continue
		}
		if e.Spec.AddressHome() != home {
			// An earlier pool of this name lay elsewhere. Only the VM can say whether a claim stands.
			write(finding{entry: e, elsewhere: true})
			if news && e.Status.Claim != nil {
				k.suspect(e)
			}
			continue
		}
		// An absence proves nothing until the address has been asked for by name.
		// One that answers shows that the listing is short, and spares the rest.
		gone := e.Status.Restriction == v1alpha1.RestrictionUnreserved || pool == nil && e.Status.Claim == nil
		if !gone && !partial && news {
			address, err := provider.Address(ctx, e.Spec.ID)
			gone = errors.Is(err, cloud.ErrNotFound) || err == nil && address.IP != ledger.IP(e)
			partial = !gone
		}
		if gone {
			write(k.finding(e, nil, nil))
			if news && e.Status.Claim != nil {
				k.suspect(e)
			}
		}
	}
	if partial && pool != nil {
		return errShort
	}
	return failure
}

// errShort keeps a listing from Bind, which would take a reserved address that
// it lacks for an ephemeral one, and detach it.
var errShort = errors.New("the list leaves out an address that is not known to be deleted")

// neighbours returns the usable pools that draw on the pool's reservations, itself included.
func (k *Keeper) neighbours(name, home string) []*board.Pool {
	return slices.DeleteFunc(slices.Clone(k.Board.Pools()), func(p *board.Pool) bool {
		// A pool whose cloud cannot be reached selects nothing.
		return !p.Usable || p.Name != name && (p.ListErr != nil && p.Listing == nil || p.Spec.AddressHome() != home)
	})
}

func (k *Keeper) finding(e *ledger.Entry, address *cloud.Address, takers board.Match) finding {
	f := finding{entry: e, address: address, takers: takers}
	if e == nil {
		return f
	}
	f.owner = k.Board.Pool(e.Spec.Pool)
	if claim := e.Status.Claim; claim != nil && !takers.Has(e.Spec.Pool) {
		if node := k.Cluster.Node(claim.Node); node != nil {
			f.holderIn = k.Board.MatchNode(node.Labels)
		}
	}
	return f
}

func (k *Keeper) write(ctx context.Context, f finding) error {
	switch want := f.desired(); {
	case want == nil && f.entry == nil:
		return nil
	case want == nil:
		return k.Ledger.Delete(ctx, f.entry)
	case f.entry == nil:
		return k.Ledger.Create(ctx, want)
	case differs(want, f.entry):
		_, err := k.Ledger.Update(ctx, f.entry, func(e *ledger.Entry) { e.Spec, e.Status = want.Spec, want.Status })
		return err
	}
	return nil
}

// differs compares what a finding can change. It runs for every address of
// every listing, and comparing whole entries was most of a listing's cost.
func differs(a, b *ledger.Entry) bool {
	x, y := &a.Status, &b.Status
	return x.Phase != y.Phase || x.Holder != y.Holder || x.Restriction != y.Restriction || !reflect.DeepEqual(&a.Spec, &b.Spec)
}

func (k *Keeper) suspect(e *ledger.Entry) {
	k.Board.Suspect(e.Status.Claim.Node)
	k.Wake(job.Bind, e.Status.Claim.Node, 0)
}
