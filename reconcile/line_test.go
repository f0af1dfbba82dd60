package reconcile

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ipgate/ipgate/reconcile/internal/job"
)

// fill takes every place with a request that hangs, and returns the end of one.
func (l *line) fill(ctx context.Context) (leave func()) {
	for range lineWidth {
		leave = l.enter(ctx, routine)
	}
	return leave
}

func TestRequestsGoByPriorityAndThenAsTheyCame(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			l   line
			got []int
		)
		leave := l.fill(t.Context())
		for i, p := range []priority{routine, recording, finishing, routine, finishing} {
			go func() {
				defer l.enter(t.Context(), p)()
				got = append(got, i)
			}()
			synctest.Wait()
		}
		if len(got) > 0 {
			t.Fatalf("requests %v passed a full line", got)
		}
		leave()
		synctest.Wait()
		if diff := cmp.Diff([]int{2, 4, 1, 0, 3}, got); diff != "" {
			t.Errorf("order (-want +got):\n%s", diff)
		}
	})
}

func TestAnUrgentRequestPassesAFullLineAndFreesNoPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l line
		began := time.Now()
		l.fill(t.Context())
		l.enter(job.Urgent(t.Context()), routine)()
		if got := time.Since(began); got != 0 || l.taken != lineWidth {
			t.Errorf("it waited %s, and left %d places taken", got, l.taken)
		}
	})
}

func TestARequestThatHangsLosesItsPlaceOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l line
		began, late := time.Now(), l.fill(t.Context())
		l.fill(t.Context())
		late()
		l.enter(t.Context(), finishing)
		if got := time.Since(began); got != 2*linePatience {
			t.Errorf("two rounds of requests that hang held up the next for %s", got)
		}
	})
}

func TestARequestThatGivesUpKeepsNoPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l line
		began := time.Now()
		l.fill(t.Context())
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		l.enter(ctx, finishing)()
		if got := time.Since(began); got != time.Millisecond {
			t.Errorf("a request with 1ms to spare waited %s", got)
		}
		time.Sleep(linePatience)
		// These are given a place just as they give up.
		for range 100 {
			l.enter(ctx, finishing)()
		}
		synctest.Wait()
		if l.taken != 0 {
			t.Errorf("%d places are taken in an empty line", l.taken)
		}
	})
}

// instant answers every read and patch at once.
type instant struct{ client.Client }

func (instant) Get(context.Context, client.ObjectKey, client.Object, ...client.GetOption) error {
	return nil
}

func (instant) Patch(context.Context, client.Object, client.Patch, ...client.PatchOption) error {
	return nil
}

func TestOnlyAGateThatMayClosePassesAFullLine(t *testing.T) {
	requests := map[string]func(context.Context, *cluster, *corev1.Node) error{
		"patch": func(ctx context.Context, api *cluster, node *corev1.Node) error {
			return api.PatchNode(ctx, node, node)
		},
		"read": func(ctx context.Context, api *cluster, node *corev1.Node) error {
			_, err := api.ReadNode(ctx, node.Name)
			return err
		},
	}
	for kind, request := range requests {
		for name, want := range map[string]time.Duration{"open-1": 0, "gated-1": linePatience} {
			synctest.Test(t, func(t *testing.T) {
				api := withFourNodes(t)
				api.client = instant{}
				began := time.Now()
				api.line.fill(t.Context())
				if err := request(t.Context(), api, api.Node(name)); err != nil || time.Since(began) != want {
					t.Errorf("the %s of %s waited %s, want %s: %v", kind, name, time.Since(began), want, err)
				}
			})
		}
	}
}
