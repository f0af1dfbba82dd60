package reconcile

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/ipgate/ipgate/reconcile/internal/job"
)

const (
	// lineWidth is how many requests are let through at once. More made the
	// benchmark's burst no faster, and its closing gates slower.
	lineWidth = 8
	// linePatience is how long a request keeps its place. A distant server, or a
	// request that hangs, holds up the others no longer than that.
	linePatience = 100 * time.Millisecond
)

// A priority orders the requests that wait. The node that is furthest along
// goes first, so that a burst's swaps start one after another and not all at its end.
type priority int

const (
	// finishing requests come just before a detach, or open a gate.
	finishing priority = iota
	// recording requests write the ledger.
	recording
	routine
	priorities
)

// A line keeps a burst's requests waiting in this process, where urgent ones can
// pass them. Inside the API server they could not. The zero value is an empty line.
type line struct {
	mu      sync.Mutex
	taken   int
	waiting [priorities][]chan struct{}
}

// enter waits for a place, or until ctx ends. Call leave when the request is answered.
func (l *line) enter(ctx context.Context, p priority) (leave func()) {
	if job.IsUrgent(ctx) {
		return func() {}
	}
	called := l.join(p)
	select {
	case <-called:
	case <-ctx.Done():
		l.quit(p, called)
		return func() {}
	}
	patience := time.AfterFunc(linePatience, l.callNext)
	return func() {
		if patience.Stop() {
			l.callNext()
		}
	}
}

func (l *line) join(p priority) (called chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	called = make(chan struct{})
	if l.taken < lineWidth {
		l.taken++
		close(called)
	} else {
		l.waiting[p] = append(l.waiting[p], called)
	}
	return called
}

// quit takes a request out of the line, or passes on the place that it has just been given.
func (l *line) quit(p priority, called chan struct{}) {
	l.mu.Lock()
	i := slices.Index(l.waiting[p], called)
	if i >= 0 {
		l.waiting[p] = slices.Delete(l.waiting[p], i, i+1)
	}
	l.mu.Unlock()
	if i < 0 {
		l.callNext()
	}
}

func (l *line) callNext() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for p, waiting := range l.waiting {
		if len(waiting) > 0 {
			close(waiting[0])
			l.waiting[p] = slices.Delete(waiting, 0, 1)
			return
		}
	}
	l.taken--
}
