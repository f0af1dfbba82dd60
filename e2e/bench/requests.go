package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"

	"github.com/ipgate/ipgate/e2e/internal/harness"
)

const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived, ResponseStarted]
rules:
- level: Metadata
  users: ["system:serviceaccount:ipgate-system:ipgate"]
`

// A requestLog is the API server's own record of the controller's requests. A
// proxy would tell the same, and add to every time that is measured.
type requestLog struct {
	path string
	// flags make the API server keep it.
	flags []string
}

func newRequestLog(t harness.T) requestLog {
	dir, err := os.MkdirTemp("", "ipgate-bench-")
	if err != nil {
		t.Fatalf("%v", err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	policy, path := filepath.Join(dir, "policy.yaml"), filepath.Join(dir, "log")
	if err := os.WriteFile(policy, []byte(auditPolicy), 0o600); err != nil {
		t.Fatalf("%v", err)
	}
	return requestLog{path, []string{"--audit-policy-file=" + policy, "--audit-log-path=" + path}}
}

// since returns the requests that arrived after a time, but for watches, the
// leader's lease and the dry-run probe.
func (l requestLog) since(from time.Time) (requests, error) {
	file, err := os.Open(l.path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var found requests
	for decoder := json.NewDecoder(file); ; {
		var e auditv1.Event
		// The last line may be half written.
		if err := decoder.Decode(&e); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return found, nil
		} else if err != nil {
			return nil, fmt.Errorf("reading the audit log: %w", err)
		}
		if e.RequestReceivedTimestamp.After(from) && e.Verb != "watch" && e.ObjectRef != nil &&
			e.ObjectRef.Resource != "leases" && !strings.Contains(e.RequestURI, "dryRun=") {
			found = append(found, e)
		}
	}
}

type requests []auditv1.Event

func (rs requests) writes() requests {
	return slices.DeleteFunc(slices.Clone(rs), func(e auditv1.Event) bool { return e.Verb == "get" || e.Verb == "list" })
}

func (rs requests) without(resource string) requests {
	return slices.DeleteFunc(slices.Clone(rs), func(e auditv1.Event) bool { return e.ObjectRef.Resource == resource })
}

// String counts the requests of each kind.
func (rs requests) String() string {
	counts := map[string]int{}
	for _, e := range rs {
		kind := strings.TrimSuffix(e.Verb+" "+e.ObjectRef.Resource+"/"+e.ObjectRef.Subresource, "/")
		if e.ResponseStatus != nil && e.ResponseStatus.Code >= 400 {
			kind += fmt.Sprintf(" (%d)", e.ResponseStatus.Code)
		}
		counts[kind]++
	}
	return tally(counts)
}
